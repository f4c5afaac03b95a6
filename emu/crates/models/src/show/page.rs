//! Pages that need no other file and have no script: one model's layers, and builds side by side.

use std::path::Path;

use emu_base::table::{count, escape_html, percent};
use npu_model::Bound;

use super::compare::{Build, Comparison};
use super::{cycles_of, describe_bounds, describe_memory};
use crate::inference::Inference;
use crate::operations::{BoundCycles, LayerCost, layer_costs};

const STYLE: &str = include_str!("page.css");
/// A page keeps a model's costliest layers.
const MAX_LAYERS: usize = 2000;

/// A piece of a bar: its name, its colour's number in the style sheet, and its length.
type Piece = (String, usize, u64);

const BOUNDS: [Bound; 5] = [Bound::Mac, Bound::Output, Bound::WeightDecoder, Bound::Sram, Bound::External];
const AREAS: [&str; 5] = ["command streams", "constants", "scratch", "fast scratch", "other regions"];

pub fn layers_page(model: &Path, inference: &Inference) -> String {
    let layers = layer_costs(&inference.jobs);
    let (cycles, bounds) = (cycles_of(inference), BoundCycles::of_all(&layers));
    let npu = inference.variant.map(|variant| variant.to_string()).unwrap_or_default();
    let title = model.display().to_string();
    let mut body = format!("<h1>{} <small>{npu}</small></h1>\n", escape_html(&title));
    let headline = format!("About {} cycles, limited by {}.", count(cycles), describe_bounds(&bounds, cycles));
    for line in [headline, describe_memory(inference).replace('\n', "; ")] {
        body += &format!("<p>{}</p>\n", escape_html(&line));
    }
    body += &bar(&bound_pieces(&bounds), cycles, "cycles");
    body +=
        &heading("Layers", "Estimated cycles, in the order in which the layers start. Colours are the limiting unit.");
    body += &bounds_legend();
    body += &layer_table(&layers, None);
    page(&title, &body)
}

pub(super) fn comparison_page(comparison: &Comparison) -> String {
    let builds = &comparison.builds;
    let mut body = format!("<h1>{} builds side by side</h1>\n", builds.len());
    body += &heading("Time", "Colours are the limiting unit.");
    body += &bounds_legend();
    let time = |build: &Build| (bound_pieces(&build.bounds), milliseconds(build.estimated_seconds));
    body += &build_bars(builds, "cycles", time);

    body += &heading("Memory", "What the NPU uses, by area.");
    body += &legend(AREAS.iter().map(|area| area.to_string()), BOUNDS.len());
    body += &build_bars(builds, "bytes", |Build { memory, .. }| {
        let sizes =
            [memory.command_streams, memory.constants, memory.scratch, memory.fast_scratch, memory.other_regions];
        let pieces = AREAS.iter().zip(BOUNDS.len()..).zip(sizes);
        let pieces = pieces.map(|((area, colour), bytes)| (area.to_string(), colour, bytes)).collect();
        (pieces, format!("{} bytes", count(sizes.iter().sum())))
    });

    body += &heading("Figures", &comparison.footnote());
    body += &comparison.table().html();
    body += &heading("Layers", "Estimated cycles, on one scale.");
    let longest = builds.iter().flat_map(|build| &build.layers).map(|layer| layer.estimated_cycles).max();
    for build in builds {
        let table = layer_table(&build.layers, longest);
        body += &format!("<details><summary>{}</summary>\n{table}</details>\n", escape_html(&build.model));
    }
    page("Builds side by side", &body)
}

pub(super) fn milliseconds(seconds: f64) -> String {
    format!("{:.4} ms", 1e3 * seconds)
}

fn page(title: &str, body: &str) -> String {
    format!(
        "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n<meta name=viewport content=\"width=device-width\">\n\
         <title>{}</title>\n<style>\n{STYLE}</style>\n{body}</html>\n",
        escape_html(title)
    )
}

fn heading(text: &str, note: &str) -> String {
    format!("<h2>{text} <small>{}</small></h2>\n", escape_html(note))
}

fn legend(names: impl Iterator<Item = String>, first_colour: usize) -> String {
    let keys: String =
        names.zip(first_colour..).map(|(name, colour)| format!("<i class=c{colour}></i>{name}")).collect();
    format!("<p class=legend>{keys}</p>\n")
}

fn bounds_legend() -> String {
    legend(BOUNDS.iter().map(ToString::to_string), 0)
}

/// In the legend's order.
fn bound_pieces(bounds: &BoundCycles) -> Vec<Piece> {
    let colour = |bound| BOUNDS.iter().position(|&known| known == bound).unwrap_or(BOUNDS.len());
    let mut pieces: Vec<_> = bounds.iter().map(|(bound, cycles)| (bound.to_string(), colour(bound), cycles)).collect();
    pieces.sort_by_key(|(_, colour, _)| *colour);
    pieces
}

/// A full bar has the length `whole`.
fn bar(pieces: &[Piece], whole: u64, unit: &str) -> String {
    let mut html = String::from("<div class=bar>");
    for (name, colour, length) in pieces.iter().filter(|(_, _, length)| *length > 0) {
        let width = 100.0 * *length as f64 / whole.max(1) as f64;
        html +=
            &format!("<i class=c{colour} style=\"width:{width:.4}%\" title=\"{name}: {} {unit}\"></i>", count(*length));
    }
    html + "</div>"
}

/// A bar for each build, all on one scale. `measure` gives its pieces and its length in words.
fn build_bars(builds: &[Build], unit: &str, measure: impl Fn(&Build) -> (Vec<Piece>, String)) -> String {
    let measures: Vec<_> = builds.iter().map(measure).collect();
    let longest = measures.iter().map(|(pieces, _)| pieces.iter().map(|piece| piece.2).sum()).max().unwrap_or(0);
    let mut html = String::from("<table class=chart>\n");
    for (build, (pieces, length)) in builds.iter().zip(&measures) {
        let (name, bar) = (escape_html(&build.model), bar(pieces, longest, unit));
        html += &format!("<tr><td class=name>{name}<td class=\"n length\">{length}<td class=wide>{bar}\n");
    }
    html + "</table>\n"
}

/// A full bar is `longest`, or else the longest of these layers.
fn layer_table(layers: &[LayerCost], longest: Option<u64>) -> String {
    let mut costs: Vec<_> = layers.iter().map(|layer| layer.estimated_cycles).collect();
    let all = costs.iter().sum();
    costs.sort_by_key(|&cycles| std::cmp::Reverse(cycles));
    let longest = longest.or(costs.first().copied()).unwrap_or(0);
    let least = costs.get(MAX_LAYERS).map_or(0, |cycles| cycles + 1);

    let mut html = String::from(
        "<table class=chart>\n<tr><th>layer<th class=n>MACs<th class=n>cycles<th class=n>share<th>bound by<th>\n",
    );
    let shown: Vec<_> = layers.iter().filter(|layer| layer.estimated_cycles >= least).collect();
    for layer in &shown {
        let name = escape_html(&layer.name);
        html += &format!(
            "<tr><td class=name title=\"{name}\">{name}<td class=n>{}<td class=n>{}<td class=n>{}<td>{}<td class=wide>{}\n",
            count(layer.macs),
            count(layer.estimated_cycles),
            percent(layer.estimated_cycles, all),
            layer.bounds.limit(),
            bar(&bound_pieces(&layer.bounds), longest, "cycles"),
        );
    }
    html += "</table>\n";
    if shown.len() < layers.len() {
        html += &format!("<p>The {} cheapest layers are left out.</p>\n", layers.len() - shown.len());
    }
    html
}
