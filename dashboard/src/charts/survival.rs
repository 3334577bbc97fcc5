//! A Kaplan-Meier curve with its interval, on a logarithmic axis.

use coroner_lifecycle::stats::SurvivalPoint;
use maud::{Markup, html};

use super::frame::{Frame, LEFT, WIDTH, round};
use crate::words;

/// `ticks` are the values to label, of which those that the curve reaches are shown.
pub fn survival(x_label: &str, points: &[SurvivalPoint], ticks: &[f64], label: fn(f64) -> String) -> Markup {
    let frame = Frame { x_label, y_label: "sessions still alive", top: 1.0 };
    let last = points.last().map_or(1.0, |point| point.at.max(1.0)) * 1.2;
    let x = |at: f64| round(LEFT + WIDTH * at.ln_1p() / last.ln_1p());
    let steps = |height: fn(&SurvivalPoint) -> f64| {
        let mut corners = vec![(x(0.0), frame.y(1.0))];
        for point in points {
            corners.extend([(x(point.at), corners[corners.len() - 1].1), (x(point.at), frame.y(height(point)))]);
        }
        corners.push((x(last), corners[corners.len() - 1].1));
        corners
    };
    let joined =
        |corners: Vec<(f64, f64)>| corners.iter().map(|(x, y)| format!("{x},{y}")).collect::<Vec<_>>().join(" ");
    let band = steps(|point| point.high).into_iter().chain(steps(|point| point.low).into_iter().rev()).collect();
    let marks = html! {
        polygon.band points=(joined(band)) {}
        polyline.curve points=(joined(steps(|point| point.survival))) {}
        @for point in points {
            circle.target cx=(x(point.at)) cy=(frame.y(point.survival)) r="5" { title { (words::percent(point.survival)) " last beyond " (label(point.at)) } }
        }
    };
    frame.draw(
        &ticks.iter().filter(|tick| **tick <= last).map(|tick| (x(*tick), label(*tick))).collect::<Vec<_>>(),
        &marks,
    )
}
