//! Rewrites an `async fn` as a plain one that builds an executor and blocks on the body.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Result, ReturnType, Signature, Visibility};

use crate::{Entry, options};

/// The body stays unparsed, so that the compiler reports its syntax errors and editors can complete
/// code in it.
struct Function {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    signature: Signature,
    body: Group,
}

impl Parse for Function {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        Ok(Self {
            attributes: input.call(Attribute::parse_outer)?,
            visibility: input.parse()?,
            signature: input.parse()?,
            body: input.parse()?,
        })
    }
}

pub(crate) fn expand(entry: Entry, options: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(function) = syn::parse2::<Function>(item.clone()) else {
        let message = "this attribute goes on an `async fn` with a body";
        let error = Error::new(Span::call_site(), message).into_compile_error();
        return quote!(#error #item);
    };
    let build = function
        .check(entry)
        .and_then(|()| options::build_executor(entry, options));
    match build {
        Ok(build) => function.blocking(entry, &build),
        Err(error) => function.placeholder(error),
    }
}

impl Function {
    fn check(&self, entry: Entry) -> Result<()> {
        let signature = &self.signature;
        if signature.asyncness.is_none() {
            let message = "this function must be `async`";
            return Err(Error::new(signature.fn_token.span, message));
        }
        if entry == Entry::Main && signature.ident == "main" && !signature.inputs.is_empty() {
            let message = "`main` takes no arguments";
            return Err(Error::new_spanned(&signature.inputs, message));
        }
        let is_test = |attribute: &&Attribute| attribute.path().is_ident("test");
        match self.attributes.iter().find(is_test) {
            Some(second) if entry == Entry::Test => {
                let message = "remove `#[test]`: `#[unstall::test]` adds it";
                Err(Error::new_spanned(second, message))
            }
            _ => Ok(()),
        }
    }

    fn blocking(self, entry: Entry, build: &TokenStream) -> TokenStream {
        let hint = return_hint(&self.signature.output);
        // Braces with the macro's span, which `unused_braces` does not report.
        let body = Group::new(self.body.delimiter(), self.body.stream());
        let mut block = Group::new(
            body.delimiter(),
            quote! {
                #build
                    .unwrap_or_else(|error| ::core::panic!("cannot start the executor: {}", error))
                    .block_on(async move { #hint #body })
            },
        );
        block.set_span(self.body.span());
        // Last, so that attributes which make several tests of one function copy it.
        let test = (entry == Entry::Test).then(|| quote!(#[::core::prelude::v1::test]));
        self.with_body(test, block)
    }

    /// Keeps the function's name defined, so that `error` is the only one reported.
    fn placeholder(mut self, error: Error) -> TokenStream {
        let error = error.into_compile_error();
        self.attributes.clear();
        if self.signature.ident == "main" {
            self.signature.inputs.clear();
        }
        let function = self.with_body(quote!(#[allow(unused)]), quote!({ ::core::panic!() }));
        quote!(#error #function)
    }

    fn with_body(mut self, attribute: impl ToTokens, body: impl ToTokens) -> TokenStream {
        self.signature.asyncness = None;
        let (attributes, visibility, signature) =
            (self.attributes, self.visibility, self.signature);
        quote!(#(#attributes)* #attribute #visibility #signature #body)
    }
}

/// An async block cannot state its output type, and takes it from its first `return`. This is one
/// that never runs, so that the body's results are coerced as they are in an `async fn`.
fn return_hint(output: &ReturnType) -> Option<TokenStream> {
    let output = match output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, output) => output.to_token_stream(),
    };
    // Neither `!` nor `impl Trait` can be written in an expression.
    (output.to_string() != "!" && !mentions_impl(output.clone())).then(|| {
        quote! {
            if let ::core::option::Option::Some(__output) = ::core::option::Option::None::<#output> {
                return __output;
            }
        }
    })
}

fn mentions_impl(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => name == "impl",
        TokenTree::Group(group) => mentions_impl(group.stream()),
        _ => false,
    })
}
