//! Draws the crossover benchmark's curves.

use std::path::Path;

use plotters::prelude::*;

use crate::crossover::{Curve, PERCENTS, WAYS};

const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0), BLACK];

/// A panel for each curve, with logarithmic axes.
pub(crate) fn draw(curves: &[(&str, Curve)]) -> anyhow::Result<()> {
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
