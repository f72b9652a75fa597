//! The SVG charts: each group against tokio, latency during a stall, and a sweep of offered load.

use crate::binaries::Build;
use crate::contenders::{Contender, Role};
use crate::results::{Case, Results};
use crate::table::{count_of_ps, times};
use anyhow::Result;
use harness::{Load, Request, Target};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use std::path::Path;

const WIDTH: u32 = 900;
const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(40, 40, 40);
const GRID: RGBColor = RGBColor(225, 225, 225);
const UNSTALL: Key = ("unstall", RGBColor(0, 114, 178));

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub fn draw(results: &Results, out: &Path) -> Result<()> {
    for (group, procs, cases) in results.sections() {
        let title = format!("{group} at {}", count_of_ps(procs));
        against_tokio(cases, &title, &out.join(format!("{group}-{procs}p.svg")))?;
        for case in cases.iter().filter(|case| case.spec.timeline) {
            stall(case, &out.join(format!("stall-{procs}p.svg")))?;
        }
        let offered = |case: &&Case| matches!(case.spec.load, Some(Load::Offered { .. }));
        let points: Vec<&Case> = cases.iter().filter(offered).collect();
        if !points.is_empty() {
            sweep(&points, &out.join(format!("sweep-{procs}p.svg")))?;
        }
    }
    Ok(())
}

/// A name and colour, from a palette that the colour-blind can tell apart.
fn key(contender: &Contender) -> Key {
    match (contender.role, contender.build) {
        (Role::VariantOf(_), _) => ("variant", RGBColor(190, 190, 190)),
        (_, Build::Unstall) => UNSTALL,
        (_, Build::Facade) => ("facade", RGBColor(86, 180, 233)),
        (_, Build::Tokio) => ("tokio", RGBColor(213, 94, 0)),
        (Role::Tokio, _) => ("tokio, tuned", RGBColor(230, 159, 0)),
        (_, Build::Smol) => ("smol", RGBColor(204, 121, 167)),
        (_, Build::Go) => ("Go", RGBColor(0, 158, 115)),
        (_, Build::Epoll) => ("bare epoll", RGBColor(0, 0, 0)),
        _ => ("threads", RGBColor(120, 120, 120)),
    }
}

fn text(size: u32, align: HPos) -> TextStyle<'static> {
    (FONT, size)
        .into_font()
        .color(&INK)
        .pos(Pos::new(align, VPos::Center))
}

type Key = (&'static str, RGBColor);

fn keys_in(cases: &[&Case]) -> Vec<Key> {
    let mut keys = Vec::new();
    for entry in cases.iter().flat_map(|case| &case.entries) {
        if !keys.contains(&key(&entry.contender)) {
            keys.push(key(&entry.contender));
        }
    }
    keys
}

/// A white page with a title and a row of keys. Returns the space below them.
fn page<'a>(path: &'a Path, height: u32, title: &str, keys: &[Key]) -> Result<Area<'a>> {
    let page = SVGBackend::new(path, (WIDTH, height)).into_drawing_area();
    page.fill(&WHITE)?;
    page.draw_text(title, &text(21, HPos::Left), (20, 24))?;
    let mut x = 26;
    for &(name, colour) in keys {
        page.draw(&Circle::new((x, 54), 6, colour.filled()))?;
        page.draw_text(name, &text(17, HPos::Left), (x + 11, 54))?;
        x += 42 + 7 * name.len() as i32;
    }
    Ok(page.margin(72, 10, 10, 30))
}

/// A row for each case, with a dot for each contender's first metric relative to tokio's best.
fn against_tokio(cases: &[Case], title: &str, path: &Path) -> Result<()> {
    let mut rows = Vec::new();
    for case in cases.iter().filter(|case| !case.spec.timeline) {
        let Some((_, best)) = case.best_tokio(0) else {
            continue;
        };
        let entries = case.entries.iter().rev();
        let dots = entries
            .filter_map(|e| Some((case.advantage(0, e.median(0)?, best), key(&e.contender).1)));
        let dots: Vec<_> = dots
            .filter(|dot| dot.0.is_normal() && dot.0 > 0.0)
            .collect();
        let target = case.spec.metrics[0]
            .targets
            .iter()
            .find_map(|target| match *target {
                Target::Tokio(ratio) => Some(ratio),
                _ => None,
            });
        rows.push((case, dots, target));
    }
    if rows.is_empty() {
        return Ok(());
    }
    let ratios = rows
        .iter()
        .flat_map(|(_, dots, target)| dots.iter().map(|dot| dot.0).chain(*target));
    let (low, high) = ratios.fold((0.6, 1.7), |(low, high), ratio| {
        (ratio.min(low), ratio.max(high))
    });
    let (low, high) = (low / 1.25, high * 1.25);
    let steps: &[f64] = if high / low > 300.0 {
        &[1.0]
    } else {
        &[1.0, 2.0, 5.0]
    };
    let ticks = (-6..6).flat_map(|power| steps.iter().map(move |step| step * 10_f64.powi(power)));
    let ticks = ticks.filter(|tick| (low..high).contains(tick)).collect();

    let charted: Vec<&Case> = rows.iter().map(|row| row.0).collect();
    let area = page(
        path,
        135 + 28 * rows.len() as u32,
        title,
        &keys_in(&charted),
    )?;
    let bottom = -(rows.len() as f64);
    let mut chart = ChartBuilder::on(&area)
        .x_label_area_size(50)
        .y_label_area_size(330)
        .build_cartesian_2d((low..high).log_scale().with_key_points(ticks), bottom..0.0)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .disable_y_axis()
        .bold_line_style(GRID)
        .light_line_style(TRANSPARENT)
        .label_style((FONT, 15, &INK))
        .x_label_formatter(&|&ratio| times(ratio))
        .x_desc("Times better than tokio's best setting. A bar marks the target.")
        .draw()?;
    let plot = chart.plotting_area();
    for (index, (case, dots, target)) in rows.iter().enumerate() {
        let y = -0.5 - index as f64;
        plot.draw(&PathElement::new([(low, y), (high, y)], GRID))?;
        plot.draw(
            &(EmptyElement::at((low, y))
                + Text::new(case.label(), (-10, 0), text(15, HPos::Right))),
        )?;
        if let &Some(x) = target {
            plot.draw(&PathElement::new(
                [(x, y - 0.4), (x, y + 0.4)],
                INK.stroke_width(2),
            ))?;
        }
        for &(x, colour) in dots {
            plot.draw(&Circle::new((x, y), 6, colour.mix(0.85).filled()))?;
        }
    }
    Ok(area.present()?)
}

/// The worst latency of each few milliseconds, before, during and after a second of blocking.
fn stall(case: &Case, path: &Path) -> Result<()> {
    // When `tail/timeline` misbehaves, on the client's clock.
    const BAD_SECOND: [f64; 2] = [0.5, 1.5];
    let points = case.entries.iter().flat_map(|entry| &entry.timeline);
    let (end, high) = points.fold((2.0, 100.0), |(end, high), &(x, y)| {
        (x.max(end), y.max(high))
    });
    let (low, high) = (0.01, high * 4.0);
    let title = format!(
        "Echo latency at 2,000 requests/s on {}",
        count_of_ps(case.procs)
    );
    let area = page(path, 420, &title, &keys_in(&[case]))?;
    let mut chart = ChartBuilder::on(&area)
        .x_label_area_size(46)
        .y_label_area_size(90)
        .build_cartesian_2d(0.0..end, (low..high).log_scale())?;
    let shade = [(BAD_SECOND[0], low), (BAD_SECOND[1], high)];
    chart.draw_series([Rectangle::new(shade, RGBColor(246, 243, 236).filled())])?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .x_labels(5)
        .y_labels(6)
        .bold_line_style(GRID)
        .light_line_style(TRANSPARENT)
        .label_style((FONT, 16, &INK))
        .x_label_formatter(&|seconds| format!("{seconds} s"))
        .y_label_formatter(&|millis| format!("{} ms", (millis * 100.0).round() / 100.0))
        .y_desc("Worst in each 5 ms (log scale)")
        .draw()?;
    let note = format!(
        "{} other tasks block their threads, 40 ms at a time",
        case.size
    );
    let middle = (BAD_SECOND[0] + BAD_SECOND[1]) / 2.0;
    chart.draw_series([Text::new(
        note,
        (middle, high / 1.6),
        text(17, HPos::Center),
    )])?;
    for entry in case.entries.iter().rev() {
        let line = entry.timeline.iter().map(|&(x, y)| (x, y.max(low)));
        chart.draw_series(LineSeries::new(
            line,
            key(&entry.contender).1.stroke_width(2),
        ))?;
    }
    Ok(area.present()?)
}

/// Goodput and p99 against offered load, side by side. Each case is one load.
fn sweep(cases: &[&Case], path: &Path) -> Result<()> {
    let Some(Load::Offered { micros }) = cases[0].spec.load else {
        return Ok(());
    };
    let has_native = keys_in(cases).contains(&UNSTALL);
    let key = |contender: &Contender| match (contender.role, contender.build) {
        (Role::Subject, Build::Facade) if !has_native => UNSTALL,
        _ => key(contender),
    };
    let entries = &cases[0].entries;
    let keys: Vec<Key> = entries.iter().map(|entry| key(&entry.contender)).collect();
    let title = format!(
        "Requests that compute for {} ms on {}, shed after waiting {} ms",
        micros as f64 / 1e3,
        count_of_ps(cases[0].procs),
        Request::SHED_AFTER.as_millis(),
    );
    let area = page(path, 420, &title, &keys)?;
    let captions = [
        format!(
            "Answers a second within {} ms",
            Request::DEADLINE.as_millis()
        ),
        "p99 of requests served, in ms".into(),
    ];
    for (metric, panel) in area.split_evenly((1, 2)).iter().enumerate() {
        let line = |index: usize| -> Vec<(f64, f64)> {
            let point = |case: &&Case| {
                Some((
                    case.size as f64 / 100.0,
                    case.entries[index].median(metric)?,
                ))
            };
            cases.iter().filter_map(point).collect()
        };
        let points = (0..keys.len()).flat_map(line);
        let (end, high) = points.fold((1.0, 1.0), |(end, high), (x, y)| (x.max(end), y.max(high)));
        let mut chart = ChartBuilder::on(panel)
            .caption(&captions[metric], (FONT, 18, &INK))
            .margin_left(10)
            .x_label_area_size(46)
            .y_label_area_size(50)
            .build_cartesian_2d(0.0..end * 1.03, 0.0..high * 1.1)?;
        chart
            .configure_mesh()
            .x_labels(5)
            .y_labels(8)
            .bold_line_style(GRID)
            .light_line_style(TRANSPARENT)
            .label_style((FONT, 16, &INK))
            .x_label_formatter(&|&load| times(load))
            .y_label_formatter(&|figure| format!("{figure:.0}"))
            .x_desc("Offered load, as a multiple of capacity")
            .draw()?;
        for (index, (_, colour)) in keys.iter().enumerate().rev() {
            chart.draw_series(LineSeries::new(line(index), colour.stroke_width(2)))?;
            let dot = |point| Circle::new(point, 4, colour.filled());
            chart.draw_series(line(index).into_iter().map(dot))?;
        }
    }
    Ok(area.present()?)
}
