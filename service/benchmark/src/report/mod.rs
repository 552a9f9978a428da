//! Showing the results: a short table for the terminal, and one page that needs no other file and runs no script.

mod axis;
mod charts;
mod hardware;
mod method;
mod plot;
mod tables;
mod text;

use crate::catalog::{Benchmark, Measure, Subject};
use crate::output::GENERATOR;
use crate::results::{Baseline, Gain, Kind, Results, Verdict};
use plot::Plot;
use tables::{Cell, Table};
use text::{count, escape, number, range};

/// The gains that head the page, if they were measured. They are chosen beforehand, whatever comes out.
const HEADLINES: [(&str, Baseline); 7] = [
    ("job_time", Baseline::Launcher),
    ("allreduce", Baseline::Launcher),
    ("pingpong", Baseline::Launcher),
    ("random_access", Baseline::Launcher),
    ("launch_mpi", Baseline::Launcher),
    ("random_access", Baseline::SmallPages),
    ("pingpong", Baseline::Generic),
];
const MOST_HEADLINES: usize = 4;

/// The short table, with what the reader should know about it.
pub fn text(results: &Results) -> String {
    let table =
        if results.cases.is_empty() { "Nothing was measured.\n".into() } else { Table::summary(results).text() };
    let problems = results.problems.iter().map(|problem| format!("{}.\n", problem.headline()));
    [table].into_iter().chain(results.notes.iter().map(|note| format!("{note}\n"))).chain(problems).collect()
}

/// The page, and each of its plots with a name.
pub fn page(results: &Results) -> (String, Vec<(String, String)>) {
    let mut page = Page { results, html: String::new(), plots: Vec::new() };
    let benchmarks = Benchmark::BUILT_IN.into_iter().chain([Benchmark::Cores]);
    let benchmarks = Vec::from_iter(benchmarks.filter(|&benchmark| results.cases_of(benchmark).next().is_some()));
    page.head(&benchmarks);
    page.problems(true);
    page.gain();
    benchmarks.iter().for_each(|&benchmark| page.benchmark(benchmark));
    page.put(format!("<h2 id=\"method\">Method</h2>{}", method::GENERAL));
    page.put(hardware::section(results));
    page.put("</body></html>");
    (page.html, page.plots)
}

struct Page<'a> {
    results: &'a Results,
    html: String,
    plots: Vec<(String, String)>,
}

fn class(verdict: Verdict) -> &'static str {
    ["ahead", "behind", "unclear"][verdict as usize]
}

impl Page<'_> {
    fn put(&mut self, html: impl AsRef<str>) {
        self.html.extend([html.as_ref(), "\n"]);
    }

    fn head(&mut self, benchmarks: &[Benchmark]) {
        let Results { host, started, elapsed_seconds, .. } = self.results;
        let title = escape(&format!("Catamount on {}", host.name));
        let links = benchmarks.iter().map(|&it| format!("<a href=\"#{}\">{}</a>", it.name(), method::heading(it)));
        self.put(format!(
            "<!DOCTYPE html><html lang=\"en\"><head><meta charset=\"utf-8\">\
             <meta name=\"generator\" content=\"{GENERATOR}\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\"><title>{title}</title>\n\
             <style>{}</style></head><body>\n<h1>{title}</h1>\
             <p class=\"soft\">{}, {}. Measured on {} in {elapsed_seconds:.0} s.</p>\n\
             <nav>{}<a href=\"#method\">Method</a><a href=\"#hardware\">Hardware</a></nav>",
            include_str!("style.css"),
            escape(host.processor.as_deref().unwrap_or("An unknown processor")),
            count(host.cores, "core"),
            &started[..10],
            String::from_iter(links),
        ));
    }

    /// The failures; or else what was skipped, and the notes.
    fn problems(&mut self, failures: bool) {
        let problems = self.results.problems.iter().filter(|problem| (problem.kind != Kind::Skipped) == failures);
        let problems =
            problems.map(|it| format!("<li>{}:<pre>{}</pre></li>", escape(&it.headline()), escape(&it.cause)));
        let notes = self.results.notes.iter().filter(|_| !failures).map(|note| format!("<li>{}</li>", escape(note)));
        let items = String::from_iter(notes.chain(problems));
        if !items.is_empty() {
            self.put(format!("<div class=\"notice{}\"><ul>{items}</ul></div>", if failures { " failed" } else { "" }));
        }
    }

    fn gain(&mut self) {
        let results = self.results;
        self.put("<h2 id=\"gain\">The gain</h2>");
        for system in [Subject::Linux, Subject::Qk] {
            let gains =
                || results.gains.iter().filter(|gain| (gain.subject, gain.over) == (system, Baseline::Launcher));
            let tally = |verdict| gains().filter(|gain| gain.verdict == verdict).count();
            let Some(marks) = gains().map(|gain| gain.marks).reduce(|one, other| one | other) else { continue };
            let [ahead, behind, unclear] = [Verdict::Ahead, Verdict::Behind, Verdict::Unclear].map(tally);
            let outcome = if gains().any(|gain| gain.rounds >= Verdict::LEAST_ROUNDS) {
                format!(
                    "It was <b class=\"ahead\">ahead in {ahead}</b> and <b class=\"behind\">behind in {behind}</b>, \
                     and {unclear} were too close or too noisy to call."
                )
            } else {
                "There were too few rounds to call any of them; raise <code>-time</code>.".into()
            };
            self.put(format!(
                "<p>{} was compared with <code>{}</code> in {}{}. {outcome}</p>",
                results.name(system),
                escape(results.launcher.as_deref().unwrap_or_default()),
                count(gains().count() as u32, "way"),
                marks.words().map(|words| format!(", some or all of them {words}")).unwrap_or_default(),
            ));
        }
        if results.launcher.is_none() {
            self.put(method::NO_LAUNCHER);
        }
        let headlines = HEADLINES
            .iter()
            .flat_map(|&wanted| results.gains.iter().filter(move |gain| (gain.measure, gain.over) == wanted).take(1));
        let cards = String::from_iter(headlines.take(MOST_HEADLINES).map(|gain| card(results, gain)));
        self.put(format!("<div class=\"cards\">{cards}</div>"));
        self.problems(false);
        self.put("<div class=\"beside\">");
        self.plots(charts::gains(results, Baseline::Launcher));
        self.table(&Table::summary(results).with_gains_first());
        self.put("</div>");
    }

    fn benchmark(&mut self, benchmark: Benchmark) {
        let results = self.results;
        self.put(format!(
            "<h2 id=\"{}\">{}</h2><p>{}</p>",
            benchmark.name(),
            method::heading(benchmark),
            method::of(benchmark)
        ));
        for (is_between, suffix, heading) in [(false, "", "Within a node"), (true, "-between", "Between nodes")] {
            let cases = Vec::from_iter(
                results.cases_of(benchmark).filter(|case| case.variant.is_between_nodes() == is_between),
            );
            if cases.is_empty() {
                continue;
            }
            if benchmark == Benchmark::Network {
                self.put(format!("<h3>{heading}</h3>"));
            }
            let mut plots = match benchmark {
                Benchmark::Memory => charts::gains(results, Baseline::SmallPages),
                Benchmark::Network if is_between => charts::gains(results, Baseline::Generic),
                _ => Vec::new(),
            };
            plots.extend(charts::measures(results, benchmark, &cases, suffix));
            if benchmark == Benchmark::Noise {
                charts::traces(results).into_iter().for_each(|plots| self.plots(plots));
            }
            self.plots(plots);
            self.folded("All figures", &Table::all(results, benchmark, &cases));
        }
        if benchmark == Benchmark::Noise {
            self.folded("Each core", &Table::cores(results));
            self.projection();
        }
    }

    fn projection(&mut self) {
        self.put(format!("<h3>Projection to many nodes</h3>{}", method::PROJECTION));
        let finest = self.results.cases_of(Benchmark::Noise).filter_map(|case| case.projections.first());
        if let Some(shortest) = finest.min_by_key(|projection| projection.resolved_nodes) {
            self.put(format!(
                "<p>A curve levels off at the worst that its trace saw. The shortest trace here is {} s long, which \
                 at a grain of {} ms stands for about {} nodes. More nodes would meet rarer and longer detours than \
                 it holds, so beyond that the curve is a lower bound. Raise <code>-time</code> to see further.</p>",
                text::short((shortest.resolved_nodes * shortest.grain_ns) as f64 / 1e9),
                shortest.grain_ns / 1_000_000,
                text::short(shortest.resolved_nodes as f64),
            ));
        }
        self.plots(charts::projections(self.results));
    }

    fn plots(&mut self, plots: Vec<Plot>) {
        let plots = Vec::from_iter(plots.into_iter().map(|plot| (plot.name.clone(), plot.svg())));
        if !plots.is_empty() {
            let figures = String::from_iter(plots.iter().map(|(_, svg)| format!("<figure>{svg}</figure>")));
            self.put(format!("<div class=\"plots\">{figures}</div>"));
        }
        self.plots.extend(plots);
    }

    fn table(&mut self, table: &Table) {
        let cell = |cell: &Option<Cell>| {
            let Some(Cell { spread, marks, verdict }) = *cell else { return "<td></td>".into() };
            let value = number(spread.median);
            let value = verdict.map_or_else(|| value.clone(), |it| format!("<b class=\"{}\">{value}×</b>", class(it)));
            let range = range(spread).map(|range| format!("<small class=\"range\">{range}</small>"));
            let marks = marks
                .words()
                .map(|words| format!("<small class=\"range mark\">{}</small>", words.replace(", ", ",<br>")));
            format!("<td>{value}{}{}</td>", range.unwrap_or_default(), marks.unwrap_or_default())
        };
        let headings = String::from_iter(table.headings.iter().map(|heading| format!("<th>{}</th>", escape(heading))));
        self.put(format!("<div class=\"scroll\"><table><thead><tr><td></td><td></td>{headings}</tr></thead><tbody>"));
        for row in &table.rows {
            let cells = String::from_iter(row.cells.iter().map(cell));
            self.put(format!("<tr><th>{}</th><td class=\"unit\">{}</td>{cells}</tr>", escape(&row.label), row.unit));
        }
        self.put("</tbody></table></div>");
    }

    fn folded(&mut self, summary: &str, table: &Table) {
        self.put(format!("<details><summary>{summary}</summary>"));
        self.table(table);
        self.put("</details>");
    }
}

fn card(results: &Results, gain: &Gain) -> String {
    let measure = Measure::named(gain.measure);
    let sizes = if gain.benchmark == Benchmark::Network { ", all sizes" } else { "" };
    let variant = gain.variant.name().map(|name| format!(", {name}")).unwrap_or_default();
    let against = format!("{}{variant}, over {}", results.name(gain.subject), charts::baseline(results, gain.over));
    let rounds = count(gain.rounds, "round");
    let spread = range(gain.spread).map_or_else(|| rounds.clone(), |range| format!("{range} in {rounds}"));
    format!(
        "<div class=\"card\"><b class=\"{}\">{}×</b>{}{sizes}<small>{}</small><small>{}</small></div>",
        class(gain.verdict),
        number(gain.spread.median),
        measure.title,
        escape(&against),
        gain.marks.after(&spread),
    )
}
