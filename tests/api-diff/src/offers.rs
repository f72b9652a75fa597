//! Lists what a crate offers its users, one line for each thing that a program could rely on.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::docs::{Docs, Target, is_hidden, list, text, variant};
use crate::render::Renderer;

/// What an offer demands of its user: bounds, `unsafe`, not being in a constant, and so on.
type Terms = BTreeSet<String>;

/// Each offer, with the terms of each place that makes it.
pub type Offers = BTreeMap<String, Vec<Terms>>;

/// Traits that rustdoc shows but that no stable program can ask for.
const UNOBSERVABLE: [&str; 4] = ["::Drop", "::Freeze", "::TrivialClone", "::UnsafeUnpin"];

pub fn of(docs: &Docs) -> Offers {
    let mut offers = Offers::new();
    for feature in &docs.features {
        offers.insert(format!("feature {feature}"), vec![Terms::new()]);
    }
    for ((path, _), target) in docs.names() {
        match target {
            Target::Foreign(origin) => {
                offers.insert(format!("use {origin} as {path}"), vec![Terms::new()]);
            }
            Target::Item((krate, id)) => {
                let mut lister = Lister {
                    docs,
                    krate,
                    offers: &mut offers,
                };
                lister.item(
                    path,
                    docs.item(krate, id),
                    Renderer::new(docs, krate),
                    Terms::new(),
                );
            }
        }
    }
    offers
}

struct Lister<'a> {
    docs: &'a Docs,
    krate: &'a str,
    offers: &'a mut Offers,
}

fn demand_if(terms: &mut Terms, condition: bool, demand: &str) {
    terms.extend(condition.then(|| demand.to_owned()));
}

impl<'a> Lister<'a> {
    fn offer(&mut self, offer: String, terms: Terms) {
        let known = self.offers.entry(offer).or_default();
        if !known.contains(&terms) {
            known.push(terms);
        }
    }

    fn items(&self, ids: &'a Value) -> Vec<&'a Value> {
        let items = list(ids).iter().map(|id| self.docs.item(self.krate, id));
        // A hidden `impl` applies all the same.
        let counts = |item: &&Value| item["inner"].get("impl").is_some() || !is_hidden(item);
        items
            .filter(|item| !item.is_null())
            .filter(counts)
            .collect()
    }

    fn members(&mut self, owner: &str, ids: &'a Value, render: &Renderer<'a>, terms: &Terms) {
        for member in self.items(ids) {
            let path = format!("{owner}::{}", text(&member["name"]));
            self.item(&path, member, render.clone(), terms.clone());
        }
    }

    fn item(&mut self, path: &str, item: &'a Value, mut render: Renderer<'a>, mut terms: Terms) {
        let (kind, inner) = variant(&item["inner"]);
        let parameters = render.declare(&inner["generics"]);
        terms.extend(render.demands(&inner["generics"]));
        let open_ended = list(&item["attrs"])
            .iter()
            .any(|attr| attr == "non_exhaustive");
        demand_if(&mut terms, open_ended, "a wildcard in patterns");

        let offer = match kind {
            "function" => {
                let header = &inner["header"];
                demand_if(&mut terms, header["is_unsafe"] == true, "unsafe");
                demand_if(&mut terms, header["is_const"] == false, "not const");
                demand_if(&mut terms, inner["has_body"] == false, "an implementation");
                let signature = render.signature(&inner["sig"], header["is_async"] == true);
                format!("fn {path}{parameters}{signature}")
            }
            "struct" | "variant" => {
                let (shape, contents) = variant(&inner["kind"]);
                let fields = contents.get("fields").unwrap_or(contents);
                self.members(path, fields, &render, &Terms::new());
                let unit = shape == "unit" || (shape == "plain" && kind == "variant");
                demand_if(&mut terms, !unit, "fields");
                format!("{kind} {path}{parameters}")
            }
            "enum" => {
                self.members(path, &inner["variants"], &render, &Terms::new());
                let variants = self.items(&inner["variants"]).into_iter();
                let arms = variants.map(|variant| format!("an arm for {}", variant["name"]));
                terms.extend(arms.filter(|_| !open_ended));
                format!("enum {path}{parameters}")
            }
            "trait" => {
                render.set_self("Self");
                self.members(path, &inner["items"], &render, &Terms::new());
                demand_if(&mut terms, inner["is_dyn_compatible"] == false, "not dyn");
                let supertraits = render.bounds(&inner["bounds"]).join(" + ");
                format!("trait {path}{parameters}: {supertraits}")
            }
            "struct_field" => format!("field {path}: {}", render.ty(inner)),
            "constant" | "assoc_const" | "static" | "type_alias" | "assoc_type" => {
                format!("{kind} {path}{parameters}: {}", render.ty(&inner["type"]))
            }
            _ => format!("{kind} {path}"),
        };
        self.offer(offer, terms);
        for block in self.items(inner.get("impls").unwrap_or(&inner["implementations"])) {
            self.implementation(&block["inner"]["impl"]);
        }
    }

    fn implementation(&mut self, block: &'a Value) {
        let mut render = Renderer::new(self.docs, self.krate);
        let ty = render.ty(&block["for"]);
        // The copies of a blanket implementation on each type say nothing new.
        if ty == "_" || block["is_negative"] == true || !block["blanket_impl"].is_null() {
            return;
        }
        render.set_self(&ty);
        if block["trait"].is_null() {
            let terms = render.demands(&block["generics"]);
            return self.members(&ty, &block["items"], &render, &terms);
        }
        let Some(name) = render.path(&block["trait"]) else {
            return;
        };
        if UNOBSERVABLE.iter().any(|suffix| name.ends_with(suffix)) {
            return;
        }
        let mut offer = format!("impl {name} for {ty}");
        let types = self
            .items(&block["items"])
            .into_iter()
            .filter_map(|member| {
                let ty = render.ty(&member["inner"].get("assoc_type")?["type"]);
                Some(format!(", {} = {ty}", text(&member["name"])))
            });
        offer.extend(types.collect::<BTreeSet<_>>());
        self.offer(offer, render.demands(&block["generics"]));
    }
}
