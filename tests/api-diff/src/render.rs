//! Writes types and bounds so that equivalent spellings come out the same.
//!
//! Lifetimes other than `'static` are dropped, type parameters are numbered, `Self` and aliases are
//! spelled out, types go by their public paths, and those that users cannot name become `_`.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::docs::{Docs, list, text, variant};

#[derive(Clone)]
pub struct Renderer<'a> {
    docs: &'a Docs,
    krate: String,
    /// How `Self` and each type parameter seen so far is written.
    parameters: HashMap<String, String>,
}

fn bracketed(arguments: &[String]) -> String {
    match arguments {
        [] => String::new(),
        _ => format!("<{}>", arguments.join(", ")),
    }
}

/// The type parameters that a caller could give explicitly.
fn type_parameters(generics: &Value) -> impl Iterator<Item = &Value> {
    let parameters = list(&generics["params"]).iter();
    parameters.filter(|parameter| parameter["kind"]["type"]["is_synthetic"] == false)
}

impl<'a> Renderer<'a> {
    pub fn new(docs: &'a Docs, krate: &str) -> Self {
        Self {
            docs,
            krate: krate.to_owned(),
            parameters: HashMap::new(),
        }
    }

    pub fn set_self(&mut self, rendered: &str) {
        self.parameters
            .insert("Self".to_owned(), rendered.to_owned());
    }

    fn parameter(&mut self, name: &str) -> String {
        let next = format!("T{}", self.parameters.len());
        self.parameters
            .entry(name.to_owned())
            .or_insert(next)
            .clone()
    }

    /// The declared type parameters, such as `<T0, T1>`.
    pub fn declare(&mut self, generics: &Value) -> String {
        let names = type_parameters(generics).map(|p| self.parameter(text(&p["name"])));
        bracketed(&names.collect::<Vec<_>>())
    }

    pub fn ty(&mut self, ty: &Value) -> String {
        match variant(ty) {
            ("", _) => "()".to_owned(),
            ("resolved_path", path) => self.path(path).unwrap_or_else(|| "_".to_owned()),
            ("generic", name) => self.parameter(text(name)),
            ("primitive", name) => text(name).to_owned(),
            ("tuple", members) => format!("({})", self.types(members)),
            ("slice", element) => format!("[{}]", self.ty(element)),
            ("array", array) => format!("[{}; {}]", self.ty(&array["type"]), text(&array["len"])),
            (kind @ ("borrowed_ref" | "raw_pointer"), pointer) => {
                let sigil = if kind == "raw_pointer" { "*" } else { "&" };
                let mutable = if pointer["is_mutable"] == true {
                    "mut "
                } else {
                    ""
                };
                format!("{sigil}{mutable}{}", self.ty(&pointer["type"]))
            }
            ("impl_trait", bounds) => format!("impl {}", self.bounds(bounds).join(" + ")),
            ("dyn_trait", object) => {
                let traits = list(&object["traits"]).iter();
                let traits: BTreeSet<_> = traits.filter_map(|t| self.path(&t["trait"])).collect();
                format!("dyn {}", Vec::from_iter(traits).join(" + "))
            }
            ("qualified_path", path) => {
                format!("{}::{}", self.ty(&path["self_type"]), text(&path["name"]))
            }
            ("function_pointer", pointer) => {
                format!("fn{}", self.signature(&pointer["sig"], false))
            }
            (other, _) => panic!("a kind of type that this tool does not know: {other}"),
        }
    }

    fn types(&mut self, types: &Value) -> String {
        let types: Vec<_> = list(types).iter().map(|ty| self.ty(ty)).collect();
        types.join(", ")
    }

    /// A type or trait with its arguments, unless users cannot name it.
    pub fn path(&mut self, path: &Value) -> Option<String> {
        let mut arguments = Vec::new();
        match variant(&path["args"]) {
            ("parenthesized", call) => {
                let inputs = self.types(&call["inputs"]);
                arguments.push(format!("({inputs}) -> {}", self.ty(&call["output"])));
            }
            (_, given) => {
                let types = list(&given["args"])
                    .iter()
                    .filter_map(|arg| arg.get("type"));
                arguments.extend(types.map(|ty| self.ty(ty)));
                for constraint in list(&given["constraints"]) {
                    if let Some(equality) = constraint["binding"].get("equality") {
                        let value = self.ty(&equality["type"]);
                        arguments.push(format!("{} = {value}", text(&constraint["name"])));
                    }
                }
            }
        }
        if let Some((home, alias)) = self.docs.alias(&self.krate, &path["id"]) {
            let names = type_parameters(&alias["generics"]).map(|p| text(&p["name"]).to_owned());
            let mut inside = Self::new(self.docs, &home);
            inside.parameters.extend(names.zip(arguments));
            return Some(inside.ty(&alias["type"]));
        }
        let mut name = self.docs.name_of(&self.krate, &path["id"])?;
        // The standard library's aliases are not in the JSON.
        if name == "std::os::raw::c_int" || name == "core::ffi::primitives::c_int" {
            name = "i32".to_owned();
        } else if name == "std::io::error::Result" {
            name = "core::result::Result".to_owned();
            arguments.push("std::io::error::Error".to_owned());
        }
        Some(name + &bracketed(&arguments))
    }

    /// Parameters and result. An `async fn` is written as what it stands for.
    pub fn signature(&mut self, signature: &Value, is_async: bool) -> String {
        let inputs = list(&signature["inputs"]).iter().map(|input| {
            let receiver = if input[0] == "self" { "self: " } else { "" };
            format!("{receiver}{}", self.ty(&input[1]))
        });
        let inputs = inputs.collect::<Vec<_>>().join(", ");
        let output = self.ty(&signature["output"]);
        if is_async {
            format!("({inputs}) -> impl core::future::future::Future<Output = {output}>")
        } else {
            format!("({inputs}) -> {output}")
        }
    }

    pub fn bounds(&mut self, bounds: &Value) -> Vec<String> {
        let rendered = list(bounds)
            .iter()
            .filter_map(|bound| match variant(bound) {
                ("trait_bound", bound) if bound["modifier"] == "maybe" => Some("?Sized".to_owned()),
                ("trait_bound", bound) => self.path(&bound["trait"]),
                ("outlives", lifetime) if lifetime == "'static" => Some("'static".to_owned()),
                _ => None,
            });
        rendered.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Each bound that `generics` puts on a type, the implied `Sized` included.
    pub fn demands(&mut self, generics: &Value) -> BTreeSet<String> {
        let mut demands = BTreeSet::new();
        let mut bounded = Vec::new();
        for parameter in type_parameters(generics) {
            let name = self.parameter(text(&parameter["name"]));
            demands.insert(format!("{name}: core::marker::Sized"));
            bounded.push((name, &parameter["kind"]["type"]["bounds"]));
        }
        let predicates = list(&generics["where_predicates"]).iter();
        for predicate in predicates.filter_map(|predicate| predicate.get("bound_predicate")) {
            bounded.push((self.ty(&predicate["type"]), &predicate["bounds"]));
        }
        // `T: Deref<Target: Read>` also says `T::Target: Read`.
        for (ty, bounds) in bounded.clone() {
            for bound in list(bounds) {
                let arguments = &bound["trait_bound"]["trait"]["args"]["angle_bracketed"];
                bounded.extend(list(&arguments["constraints"]).iter().map(|constraint| {
                    let associated = format!("{ty}::{}", text(&constraint["name"]));
                    (associated, &constraint["binding"]["constraint"])
                }));
            }
        }
        for (ty, bounds) in bounded {
            for bound in self.bounds(bounds) {
                if bound == "?Sized" {
                    demands.remove(&format!("{ty}: core::marker::Sized"));
                } else {
                    demands.insert(format!("{ty}: {bound}"));
                }
            }
        }
        demands
    }
}
