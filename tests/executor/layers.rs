//! The executor's top-level modules import only those above them in the table in its `lib.rs`.

use std::fs;
use std::path::{Path, PathBuf};

fn source_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| source_files(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The first segment of each path in `code` that follows `prefix`, including those in a `{}` group.
fn names_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let first_word = |text: &'a str| {
        let mut words = text
            .trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_');
        words.next().filter(|word| !word.is_empty())
    };
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        names.extend(first_word(rest));
        let mut depth = 0;
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (..=0, _) => break,
                (1, '{' | ',') => names.extend(first_word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names
}

#[test]
fn paths_are_found_inside_groups() {
    let code = "use crate::{a::{b, c}, d}; fn f() { crate::e::g(1, h) }";
    assert_eq!(names_after(code, "crate::"), ["a", "d", "e"]);
}

#[test]
fn each_module_imports_only_those_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("executor/src");
    let lib = fs::read_to_string(root.join("lib.rs")).unwrap();
    let rows = lib.lines().filter(|line| line.starts_with("//! |"));
    let table: Vec<_> = rows.filter_map(|row| row.split('`').nth(1)).collect();
    let rank = |name: &str| table.iter().position(|module| *module == name);

    let mut upward = Vec::new();
    for file in source_files(&root)
        .iter()
        .filter(|file| **file != root.join("lib.rs"))
    {
        let stem = file.strip_prefix(&root).unwrap().with_extension("");
        let module = stem.iter().next().unwrap().to_str().unwrap();
        let own = rank(module).unwrap_or_else(|| panic!("`{module}` is not in the table"));
        let text = fs::read_to_string(file).unwrap();
        let lines = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        let code = lines.collect::<Vec<_>>().join("\n");

        // What the crate's root re-exports may come from any module, so only the last may use it.
        let from_root = names_after(&code, "crate::").into_iter();
        // `models` holds loom's stand-ins, which are no part of the product.
        let from_root = from_root.filter(|name| *name != "models");
        let mut ranks: Vec<_> = from_root
            .map(|name| (name, rank(name).unwrap_or(table.len() - 1)))
            .collect();
        let depth = stem.iter().filter(|part| *part != "mod").count();
        let from_super = names_after(&code, &"super::".repeat(depth)).into_iter();
        ranks.extend(from_super.filter_map(|name| Some((name, rank(name)?))));
        let wrong = ranks.iter().filter(|(_, rank)| *rank > own);
        upward.extend(wrong.map(|(name, _)| format!("{} uses `{name}`", stem.display())));
    }
    assert!(upward.is_empty(), "{upward:#?}");
}
