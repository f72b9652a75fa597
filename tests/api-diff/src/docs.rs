//! rustdoc's JSON for a group of crates, and the public names of the one called `tokio`.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use serde_json::Value;

/// An item of one of the crates: the crate's name and the item's id there.
pub type ItemId = (String, u64);

/// What a public name stands for.
#[derive(Clone)]
pub enum Target {
    Item(ItemId),
    /// Something from a crate outside the group, by the path of its definition.
    Foreign(String),
}

/// Items of different kinds may share a path, as `tokio::join!` could with a module.
type Name = (String, String);

pub struct Docs {
    crates: HashMap<String, Value>,
    /// Every item by its kind and the path of its definition, which is how other crates name it.
    definitions: HashMap<Name, ItemId>,
    names: BTreeMap<Name, Target>,
    /// The first public path of each item that has one.
    public_paths: HashMap<ItemId, String>,
    pub features: Vec<String>,
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The tag and contents of an enum as serde writes it.
pub fn variant(value: &Value) -> (&str, &Value) {
    match value.as_object().and_then(|object| object.iter().next()) {
        Some((tag, contents)) => (tag, contents),
        None => (text(value), &Value::Null),
    }
}

/// Hidden items are loaded because public ones may be defined inside them, but are not API.
pub fn is_hidden(item: &Value) -> bool {
    let mut attributes = list(&item["attrs"]).iter();
    attributes.any(|attribute| attribute["other"] == "#[doc(hidden)]")
}

fn read(path: &Path) -> Value {
    let bytes = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_slice(&bytes).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn definition(summary: &Value) -> Name {
    let path: Vec<_> = list(&summary["path"]).iter().map(text).collect();
    (path.join("::"), text(&summary["kind"]).to_owned())
}

impl Docs {
    pub fn load(folder: &Path) -> Self {
        let metadata = read(&folder.join("metadata.json"));
        let package = list(&metadata["packages"])
            .iter()
            .find(|p| p["name"] == "tokio");
        let features = package.and_then(|package| package["features"].as_object());
        let mut docs = Self {
            crates: HashMap::new(),
            definitions: HashMap::new(),
            names: BTreeMap::new(),
            public_paths: HashMap::new(),
            features: features
                .expect("tokio's features")
                .keys()
                .cloned()
                .collect(),
        };

        let files = fs::read_dir(folder.join("doc")).expect("rustdoc's output");
        for path in files.map(|file| file.expect("rustdoc's output").path()) {
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            if let Some(name) = file.strip_suffix(".json") {
                docs.add_crate(name, read(&path));
            }
        }

        let root = docs.resolve("tokio", &docs.crates["tokio"]["root"]);
        docs.publish("tokio".to_owned(), root);
        for ((path, _), target) in docs.names.iter().rev() {
            if let Target::Item(id) = target {
                docs.public_paths.insert(id.clone(), path.clone());
            }
        }
        docs
    }

    fn add_crate(&mut self, name: &str, json: Value) {
        for (id, summary) in json["paths"].as_object().expect("a table of paths") {
            if summary["crate_id"] == 0 && json["index"].get(id).is_some() {
                let id = (name.to_owned(), id.parse().expect("a numeric id"));
                self.definitions.insert(definition(summary), id);
            }
        }
        self.crates.insert(name.to_owned(), json);
    }

    pub fn names(&self) -> &BTreeMap<Name, Target> {
        &self.names
    }

    /// The item `id` of `krate`, or null if rustdoc left it out.
    pub fn item(&self, krate: &str, id: impl ToString) -> &Value {
        &self.crates[krate]["index"][id.to_string()]
    }

    /// Follows an id that `krate` mentions to the crate that defines it.
    fn resolve(&self, krate: &str, id: &Value) -> Target {
        let defined = definition(&self.crates[krate]["paths"][id.to_string()]);
        match (id.as_u64(), self.definitions.get(&defined)) {
            (Some(id), _) if self.item(krate, id)["crate_id"] == 0 => {
                Target::Item((krate.to_owned(), id))
            }
            (_, Some(id)) => Target::Item(id.clone()),
            _ => Target::Foreign(defined.0),
        }
    }

    /// What users call the type or trait that `krate` knows as `id`, if they can name it.
    pub fn name_of(&self, krate: &str, id: &Value) -> Option<String> {
        match self.resolve(krate, id) {
            Target::Item(id) => self.public_paths.get(&id).cloned(),
            Target::Foreign(path) => {
                let home = path.split("::").next()?;
                (!home.is_empty() && !self.crates.contains_key(home)).then_some(path)
            }
        }
    }

    /// The definition of the alias that `krate` knows as `id`, with the crate that it is in.
    pub fn alias(&self, krate: &str, id: &Value) -> Option<(String, &Value)> {
        let Target::Item((home, id)) = self.resolve(krate, id) else {
            return None;
        };
        let alias = self.item(&home, id)["inner"].get("type_alias")?;
        Some((home, alias))
    }

    fn publish(&mut self, path: String, target: Target) {
        let kind = match &target {
            Target::Item((krate, id)) => variant(&self.item(krate, id)["inner"]).0,
            Target::Foreign(_) => "re-export",
        };
        let kind = kind.to_owned();
        for (name, member) in self.members(&target) {
            self.publish(format!("{path}::{name}"), member);
        }
        self.names.insert((path, kind), target);
    }

    /// The public names in a module, with re-exports followed.
    fn members(&self, module: &Target) -> Vec<(String, Target)> {
        let Target::Item((krate, id)) = module else {
            return Vec::new();
        };
        let mut members = Vec::new();
        for id in list(&self.item(krate, id)["inner"]["module"]["items"]) {
            let item = self.item(krate, id);
            match variant(&item["inner"]) {
                _ if is_hidden(item) => {}
                ("use", import) => {
                    let target = self.resolve(krate, &import["id"]);
                    if import["is_glob"] == true {
                        members.extend(self.members(&target));
                    } else {
                        members.push((text(&import["name"]).to_owned(), target));
                    }
                }
                _ => members.push((text(&item["name"]).to_owned(), self.resolve(krate, id))),
            }
        }
        members
    }
}
