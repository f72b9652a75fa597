//! actix-web, which runs a current-thread runtime and a `LocalSet` on each of its workers.

use std::cell::Cell;
use std::net::TcpListener;
use std::rc::Rc;
use std::time::Duration;

use actix_web::{App, HttpServer, rt, web};
use futures_util::future::join_all;

use crate::support::{get_text, http_client, payload};

/// Holds an `Rc` across a timer, a local task and a blocking job.
async fn square(number: web::Path<u64>) -> String {
    let number = Rc::new(Cell::new(*number));
    rt::time::sleep(Duration::from_millis(1)).await;
    let shared = number.clone();
    let n = rt::spawn(async move { shared.get() }).await.unwrap();
    number.set(web::block(move || n * n).await.unwrap());
    number.get().to_string()
}

#[test]
fn serves_from_two_workers_and_stops_gracefully() {
    rt::System::new().block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let app = || {
            App::new()
                .route("/square/{number}", web::get().to(square))
                .route("/echo", web::post().to(async |body: web::Bytes| body))
        };
        let server = HttpServer::new(app)
            .workers(2)
            .listen(listener)
            .unwrap()
            .run();
        let control = server.handle();
        let server = rt::spawn(server);

        let client = http_client();
        let requests = (0..32).map(|n| get_text(&client, format!("http://{address}/square/{n}")));
        let squares: Vec<_> = (0..32).map(|n| (n * n).to_string()).collect();
        assert_eq!(join_all(requests).await, squares);

        let sent = payload(0, 200_000);
        let request = client
            .post(format!("http://{address}/echo"))
            .body(sent.clone());
        assert!(request.send().await.unwrap().bytes().await.unwrap() == sent);

        drop(client);
        control.stop(true).await;
        server.await.unwrap().unwrap();
    });
}
