//! What the report says about the host and the nodes.

use super::text::{count, escape, size};
use crate::Site;
use crate::catalog::Subject;
use crate::results::{Case, Results};

/// The section, as HTML.
pub fn section(results: &Results) -> String {
    let host = &results.host;
    let site = match results.site {
        Site::Host => "Booted on this host for each job",
        Site::Standing => "A standing machine on this host",
        Site::StandingElsewhere => "A standing machine",
        Site::Slurm => "A Slurm allocation",
    };
    let machine = if host.is_virtual { "a virtual machine" } else { "a machine" };
    let mut facts = vec![
        (
            "Host",
            Some(format!(
                "{}, {machine} with {} and {}",
                host.name,
                count(host.cores, "core"),
                size(host.memory_bytes)
            )),
        ),
        ("Processor", host.processor.clone()),
        ("Kernel", Some(host.kernel.clone())),
        ("Transparent huge pages", host.transparent_huge_pages.clone()),
        ("Load at the start", host.load.map(|load| load.to_string())),
        ("Nodes", Some(site.into())),
    ];
    for subject in Subject::ALL {
        let described = |case: &&Case| case.subject == subject && case.node.kernel.is_some();
        let node = |Case { node, .. }: &Case| {
            let accel = node.accel.as_ref().map(|accel| format!("QEMU with {accel}"));
            Vec::from_iter([&node.processor, &accel, &node.kernel, &node.mpi].into_iter().flatten().cloned()).join("; ")
        };
        facts.push((results.name(subject), results.cases.iter().find(described).map(node)));
    }
    facts.extend([
        ("Compiler", results.compiler.clone()),
        ("Catamount", Some(results.version.into())),
        ("Command", Some(results.command.clone())),
        ("Started", Some(results.started.clone())),
    ]);
    let row = |(name, text): (&str, Option<String>)| {
        Some(format!("<tr><th>{}</th><td>{}</td></tr>", escape(name), escape(&text?)))
    };
    let rows = String::from_iter(facts.into_iter().filter_map(row));
    format!("<h2 id=\"hardware\">Hardware</h2><div class=\"scroll\"><table class=\"facts\">{rows}</table></div>")
}
