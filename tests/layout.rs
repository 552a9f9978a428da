//! The workspace's layout, as docs/architecture.md gives it.

use crate::support::repository;
use std::collections::BTreeMap;
use std::fs;

/// Imports point down this list.
const LAYERS: [&str; 4] = ["service", "node", "lib", "proto"];

/// Each crate's layer, by its directory's name.
fn crates() -> BTreeMap<String, usize> {
    let of_layer = |layer: usize| {
        let entries = fs::read_dir(repository().join(LAYERS[layer])).unwrap();
        entries.map(move |entry| (entry.unwrap().file_name().into_string().unwrap(), layer))
    };
    (0..LAYERS.len()).flat_map(of_layer).collect()
}

fn read(name: &str, layer: usize, file: &str) -> String {
    fs::read_to_string(repository().join(LAYERS[layer]).join(name).join(file)).unwrap()
}

#[test]
fn no_crate_imports_from_a_layer_above_it() {
    let (crates, mut imports) = (crates(), 0);
    for (name, &layer) in &crates {
        for line in read(name, layer, "Cargo.toml").lines() {
            if let Some((imported, &its_layer)) = crates.get_key_value(line.split(['.', ' ']).next().unwrap()) {
                assert!(its_layer >= layer, "{name} imports {imported}");
                imports += 1;
            }
        }
    }
    assert!(imports > crates.len(), "only {imports} imports were seen");
}

#[test]
fn the_protocols_and_the_nodes_logic_have_neither_std_nor_unsafe() {
    let is_pure =
        |(name, layer): &(String, usize)| LAYERS[*layer] == "proto" || ["board", "pct", "linux-abi"].contains(&&**name);
    for (name, layer) in crates().into_iter().filter(is_pure) {
        let root = read(&name, layer, "src/lib.rs");
        assert!(root.contains("no_std") && root.contains("#![forbid(unsafe_code)]"), "{name}");
    }
}
