//! Drives the example server, in a process of its own with two Ps, over both protocols.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::client::conn::{http1, http2};
use hyper::{Request, Version};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use unstall::Executor;
use unstall::net::TcpStream;
use unstall_hyper::{UnstallExecutor, UnstallIo};

const PROTOCOLS: [Version; 2] = [Version::HTTP_11, Version::HTTP_2];
const IS_SERVER: &str = "HYPER_TEST_IS_SERVER";

struct Server {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    address: String,
}

impl Server {
    /// Runs `test` as the client of a new server. The server is this same test, run again.
    fn drive(test: impl AsyncFnOnce(Server)) {
        if std::env::var_os(IS_SERVER).is_some() {
            return assert_eq!(crate::example::main(), ExitCode::SUCCESS);
        }
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args([
                "--exact",
                std::thread::current().name().unwrap(),
                "--nocapture",
            ])
            .envs([(IS_SERVER, "1"), ("PORT", "0"), ("UNSTALL_PROCS", "2")])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        let address = String::new();
        let mut server = Server {
            process,
            output,
            address,
        };
        let announced = server.read_past("Listening on http://");
        server.address = announced.split(' ').next().unwrap().to_owned();
        Executor::new().unwrap().block_on(test(server));
    }

    /// Reads output up to `text`, and returns the rest of that line.
    fn read_past(&mut self, text: &str) -> String {
        let mut lines = self.output.by_ref().map(Result::unwrap);
        let rest = lines.find_map(|line| Some(line.split_once(text)?.1.to_owned()));
        rest.unwrap_or_else(|| panic!("the server never said {text:?}"))
    }

    fn press_ctrl_c(&self) {
        kill(Pid::from_raw(self.process.id() as i32), Signal::SIGINT).unwrap();
    }

    fn expect_clean_exit(mut self) {
        self.read_past("Stopped.");
        assert!(self.process.wait().unwrap().success());
    }

    /// One request on a new connection. Gives the status and the body.
    fn get(
        &self,
        version: Version,
        path: &str,
    ) -> impl Future<Output = hyper::Result<String>> + use<> {
        let address = self.address.clone();
        let request = Request::get(format!("http://{address}{path}"));
        let request = request.body(String::new()).unwrap();
        async move {
            let io = UnstallIo::new(TcpStream::connect(address).await.unwrap());
            let response = if version == Version::HTTP_2 {
                let (mut client, connection) = http2::handshake(UnstallExecutor::new(), io).await?;
                unstall::spawn(connection);
                client.send_request(request).await?
            } else {
                let (mut client, connection) = http1::handshake(io).await?;
                unstall::spawn(connection);
                client.send_request(request).await?
            };
            assert_eq!(response.version(), version);
            let status = response.status().as_u16();
            let body = response.collect().await?.to_bytes();
            Ok(format!("{status} {}", String::from_utf8_lossy(&body)))
        }
    }

    /// Waits until the fast route reports `count` stalled handlers.
    async fn see_stalled(&self, version: Version, count: usize) {
        let expected = format!("200 Answered while {count} handlers");
        while !self
            .get(version, "/fast")
            .await
            .unwrap()
            .starts_with(&expected)
        {
            unstall::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn every_route_answers_over_both_protocols_and_ctrl_c_stops_it() {
    Server::drive(async |server| {
        for version in PROTOCOLS {
            for (path, expected) in [
                ("/fast", "200 Answered while 0 handlers"),
                ("/block/5", "200 Blocked for 5ms"),
                ("/compute/5", "200 Computed for 5ms: pi is about 3.141"),
                ("/block/soon", "404 Try /fast"),
            ] {
                let answer = server.get(version, path).await.unwrap();
                assert!(answer.starts_with(expected), "{path}: {answer}");
            }
        }
        server.press_ctrl_c();
        server.expect_clean_exit();
    });
}

#[test]
fn field_02_the_fast_route_answers_while_more_handlers_than_procs_stall() {
    Server::drive(async |mut server| {
        let mut stalled = Vec::new();
        for version in PROTOCOLS {
            for path in [
                "/block/600000",
                "/block/600000",
                "/block/600000",
                "/compute/600000",
            ] {
                stalled.push(unstall::spawn(server.get(version, path)));
            }
        }
        for version in PROTOCOLS {
            server.see_stalled(version, stalled.len()).await;
        }

        // The first Ctrl-C waits for them, and the second does not.
        server.press_ctrl_c();
        server.read_past("Finishing the requests in flight");
        assert!(stalled.iter().all(|request| !request.is_finished()));
        server.press_ctrl_c();
        server.expect_clean_exit();
        for request in stalled {
            request.await.unwrap().unwrap_err();
        }
    });
}
