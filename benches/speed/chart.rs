//! Draws the manual's charts from the benchmarks' results. `scripts/charts` copies them into `docs/`.

use std::path::Path;

use plotters::prelude::*;

use crate::changes::{SIZES, Times};
use crate::crossover::{Curve, PERCENTS, WAYS};

const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0), BLACK];

/// A panel for each curve, with logarithmic axes.
pub(crate) fn draw_crossover(curves: &[(&str, Curve)]) -> anyhow::Result<()> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("crossover.svg");
    let page = SVGBackend::new(&path, (960, 560)).into_drawing_area();
    page.fill(&WHITE)?;
    for (at, ((title, curve), panel)) in curves.iter().zip(page.split_evenly((2, 3))).enumerate() {
        let slowest = curve.iter().flatten().copied().fold(10.0, f64::max);
        let mut chart = ChartBuilder::on(&panel)
            .caption(title, ("sans-serif", 18))
            .margin(12)
            .x_label_area_size(36)
            .y_label_area_size(52)
            .build_cartesian_2d((0.008..125.0).log_scale(), (1.0..slowest * 1.5).log_scale())?;
        let plain = |number: &f64| format!("{}", (number * 100.0).round() / 100.0);
        let mut axes = chart.configure_mesh();
        axes.max_light_lines(0)
            .x_label_formatter(&plain)
            .y_label_formatter(&plain)
            .x_desc("rows changed, %")
            .y_desc("ms")
            .draw()?;
        for (way, colour) in COLOURS.into_iter().enumerate() {
            let points = PERCENTS.into_iter().zip(curve.iter().map(|times| times[way]));
            match way {
                2 => chart
                    .draw_series(points.map(|point| Circle::new(point, 4, colour)))?
                    .legend(move |(x, y)| Circle::new((x + 8, y), 4, colour)),
                _ => chart
                    .draw_series([PathElement::new(Vec::from_iter(points), colour.stroke_width(2))])?
                    .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], colour.stroke_width(2))),
            }
            .label(WAYS[way]);
        }
        if at == 0 {
            chart.configure_series_labels().position(SeriesLabelPosition::LowerRight).background_style(WHITE).draw()?;
        }
    }
    page.present()?;
    println!("The chart is {}.", path.display());
    Ok(())
}

/// A panel for each view: its refresh against the size of the change, under a line for its recompute.
pub(crate) fn draw_changes(views: &[Times]) -> anyhow::Result<()> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("speed.svg");
    let page = SVGBackend::new(&path, (1000, 300)).into_drawing_area();
    page.fill(&WHITE)?;
    let slowest = views.iter().flat_map(|times| times.refreshes.iter().chain([&times.recompute])).copied().fold(10.0, f64::max);
    let short = |number: &f64| match number.round() {
        millions @ 1e6.. => format!("{}M", millions / 1e6),
        thousands @ 1e3.. => format!("{}k", thousands / 1e3),
        number => number.to_string(),
    };
    for (at, (times, panel)) in views.iter().zip(page.split_evenly((1, views.len()))).enumerate() {
        let mut chart = ChartBuilder::on(&panel)
            .caption(times.view, ("sans-serif", 18))
            .margin(10)
            .x_label_area_size(38)
            .y_label_area_size(46)
            .build_cartesian_2d((7.0..1.4e6).log_scale(), (1.0..slowest * 1.5).log_scale())?;
        let mut axes = chart.configure_mesh();
        axes.max_light_lines(0).x_label_formatter(&short).y_label_formatter(&short).x_desc("rows changed").y_desc("ms").draw()?;
        let sizes = SIZES.map(|size| size as f64);
        let lines = [
            ("full recompute", COLOURS[1], Vec::from_iter(sizes.map(|size| (size, times.recompute)))),
            ("Millpond", COLOURS[0], sizes.into_iter().zip(times.refreshes.iter().copied()).collect()),
        ];
        for (label, colour, points) in lines {
            let line = chart.draw_series([PathElement::new(points, colour.stroke_width(2))])?;
            line.label(label).legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], colour.stroke_width(2)));
        }
        if at == 0 {
            chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).background_style(WHITE).draw()?;
        }
    }
    page.present()?;
    println!("The chart is {}.", path.display());
    Ok(())
}
