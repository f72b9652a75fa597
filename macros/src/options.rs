//! Parses and checks what stands between an attribute's parentheses.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Lit, LitStr, Path, Result, Token};

use crate::Entry;

#[derive(Clone, Copy, PartialEq)]
enum Flavor {
    MultiThread,
    CurrentThread,
    Local,
}

/// A value, and the name it was given under, at which errors point.
type Setting<T> = Option<(Ident, T)>;

#[derive(Default)]
struct Options {
    flavor: Setting<Flavor>,
    procs: Setting<usize>,
    handoff: Setting<bool>,
    start_paused: Setting<bool>,
    name: Setting<LitStr>,
    root: Setting<Path>,
}

/// The expression that builds the executor which `options` describe. Its type is a `Result`.
pub(crate) fn build_executor(entry: Entry, options: TokenStream) -> Result<TokenStream> {
    let options = Options::parse.parse2(options)?;
    let build = match options.flavor(entry)? {
        Flavor::MultiThread => quote!(.build()),
        Flavor::CurrentThread => quote!(.current_thread().build()),
        Flavor::Local => quote!(.build_local()),
    };
    let root = match options.root {
        Some((_, path)) => path.into_token_stream(),
        None => quote!(::unstall),
    };
    let procs = options.procs.map(|(_, count)| quote!(.procs(#count)));
    let handoff = options.handoff.map(|(_, on)| quote!(.handoff(#on)));
    let paused = options
        .start_paused
        .map(|(_, on)| quote!(.start_paused(#on)));
    let name = options.name.map(|(_, name)| quote!(.name(#name)));
    Ok(quote!(#root::Executor::builder() #procs #handoff #paused #name #build))
}

impl Options {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut options = Self::default();
        while !input.is_empty() {
            let key = Ident::parse_any(input)?;
            match key.to_string().as_str() {
                "flavor" => set(&mut options.flavor, key, input, FLAVORS, flavor),
                "procs" | "worker_threads" => {
                    set(&mut options.procs, key, input, "a number from 1 up", count)
                }
                "handoff" => set(&mut options.handoff, key, input, BOOLEAN, boolean),
                "start_paused" => set(&mut options.start_paused, key, input, BOOLEAN, boolean),
                "name" => set(&mut options.name, key, input, "a string", string),
                "crate" => set(&mut options.root, key, input, "a path in quotes", path),
                _ => Err(Error::new(
                    key.span(),
                    format!("unknown option `{key}`: expected {NAMES}"),
                )),
            }?;
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }

    /// The flavor that was named or is implied, if the other options suit it.
    fn flavor(&self, entry: Entry) -> Result<Flavor> {
        let procs = self.procs.as_ref().map(|(key, _)| key);
        let needs_workers = procs.or(self.handoff.as_ref().map(|(key, _)| key));
        let flavor = match self.flavor {
            Some((_, flavor)) => flavor,
            None if entry == Entry::Test && needs_workers.is_none() => Flavor::CurrentThread,
            None => Flavor::MultiThread,
        };
        let (key, needed) = match (flavor, needs_workers, &self.start_paused) {
            (Flavor::MultiThread, _, Some((key, true))) => (key, "current_thread"),
            (Flavor::CurrentThread | Flavor::Local, Some(key), _) => (key, "multi_thread"),
            _ => return Ok(flavor),
        };
        let message = format!("`{key}` needs `flavor = \"{needed}\"`");
        Err(Error::new(key.span(), message))
    }
}

const NAMES: &str =
    "`flavor`, `procs`, `worker_threads`, `handoff`, `start_paused`, `name` or `crate`";
const FLAVORS: &str = r#""multi_thread", "current_thread" or "local""#;
const BOOLEAN: &str = "`true` or `false`";

/// Reads `= value` into `setting`. `expected` describes the values that `convert` accepts.
fn set<T>(
    setting: &mut Setting<T>,
    key: Ident,
    input: ParseStream<'_>,
    expected: &str,
    convert: fn(Lit) -> Option<T>,
) -> Result<()> {
    if let Some((earlier, _)) = setting {
        let message = format!("`{earlier}` is already set");
        return Err(Error::new(key.span(), message));
    }
    let invalid = |span| Error::new(span, format!("`{key}` must be set to {expected}"));
    input
        .parse::<Token![=]>()
        .map_err(|_| invalid(key.span()))?;
    let span = input.span();
    let value = input.parse().ok().and_then(convert);
    let value = value.ok_or_else(|| invalid(span))?;
    *setting = Some((key, value));
    Ok(())
}

fn flavor(value: Lit) -> Option<Flavor> {
    match string(value)?.value().as_str() {
        "multi_thread" => Some(Flavor::MultiThread),
        "current_thread" => Some(Flavor::CurrentThread),
        "local" => Some(Flavor::Local),
        _ => None,
    }
}

fn count(value: Lit) -> Option<usize> {
    match value {
        Lit::Int(number) => number.base10_parse().ok().filter(|&count| count > 0),
        _ => None,
    }
}

fn boolean(value: Lit) -> Option<bool> {
    match value {
        Lit::Bool(flag) => Some(flag.value),
        _ => None,
    }
}

fn string(value: Lit) -> Option<LitStr> {
    match value {
        Lit::Str(text) => Some(text),
        _ => None,
    }
}

fn path(value: Lit) -> Option<Path> {
    string(value)?.parse_with(Path::parse_mod_style).ok()
}
