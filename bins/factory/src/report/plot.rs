//! A scatter plot in SVG.

use maud::{Markup, html};

const SIZE: [f64; 2] = [500.0, 320.0];
/// The pixel range of each axis: left and right, then bottom and top.
const FRAME: [[f64; 2]; 2] = [[58.0, 470.0], [272.0, 16.0]];
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#00875f", "#b5548b", "#7a62c9", "#946b00"];

/// Points on two axes that begin at zero.
pub struct Plot {
    pub(crate) title: String,
    pub(crate) x_label: &'static str,
    /// Formats the values of the x axis and of the y axis.
    pub(crate) format_axis: [fn(f64) -> String; 2],
    /// The end of the y axis. If unset, the highest point decides.
    pub(crate) y_max: Option<f64>,
    pub(crate) points: Vec<Point>,
}

pub(crate) struct Point {
    pub(crate) name: String,
    pub(crate) position: [f64; 2],
    /// The ends of a vertical error bar.
    pub(crate) interval: Option<[f64; 2]>,
}

impl Plot {
    pub(super) fn draw(&self) -> Markup {
        let max =
            |axis: usize| self.points.iter().map(|point| point.position[axis]).fold(0.0, f64::max);
        let ticks = [ticks(max(0)), ticks(self.y_max.unwrap_or(max(1)))];
        let pixel = |axis: usize, value: f64| {
            let [from, to] = FRAME[axis];
            let last_tick = ticks[axis][ticks[axis].len() - 1];
            (from + (to - from) * value / last_tick).round()
        };
        let [[left, right], [bottom, top]] = FRAME;
        let [format_x, format_y] = self.format_axis;
        let colour = |index: usize| format!("color: {}", COLOURS[index % COLOURS.len()]);
        html! {
            figure {
                figcaption { (self.title) }
                svg viewBox={ "0 0 " (SIZE[0]) " " (SIZE[1]) } role="img" aria-label=(self.title) {
                    @for &tick in &ticks[0] {
                        line.rule x1=(pixel(0, tick)) x2=(pixel(0, tick)) y1=(bottom) y2=(top) {}
                        text x=(pixel(0, tick)) y=(bottom + 22.0) text-anchor="middle" { (format_x(tick)) }
                    }
                    @for &tick in &ticks[1] {
                        line.rule x1=(left) x2=(right) y1=(pixel(1, tick)) y2=(pixel(1, tick)) {}
                        text x=(left - 12.0) y=(pixel(1, tick) + 4.0) text-anchor="end" { (format_y(tick)) }
                    }
                    text x=((left + right) / 2.0) y=(SIZE[1] - 6.0) text-anchor="middle" { (self.x_label) }
                    @for (index, Point { name, position: [x, y], interval }) in self.points.iter().enumerate() {
                        g.point style=(colour(index)) {
                            title { (name) ": " (format_y(*y)) " for " (format_x(*x)) }
                            @if let Some([low, high]) = *interval {
                                line x1=(pixel(0, *x)) x2=(pixel(0, *x)) y1=(pixel(1, low)) y2=(pixel(1, high)) {}
                            }
                            circle cx=(pixel(0, *x)) cy=(pixel(1, *y)) r="9" {}
                            text x=(pixel(0, *x)) y=(pixel(1, *y) + 4.0) text-anchor="middle" { (index + 1) }
                        }
                    }
                }
                ol {
                    @for (index, point) in self.points.iter().enumerate() {
                        li style=(colour(index)) { span { (point.name) } }
                    }
                }
            }
        }
    }
}

/// Returns round values from zero to at least `max`. There are always two or more.
fn ticks(max: f64) -> Vec<f64> {
    let max = if max > 0.0 { max } else { 1.0 };
    let unit = 10f64.powf((max / 5.0).log10().floor());
    let step =
        [1.0, 2.0, 5.0].map(|factor| factor * unit).into_iter().find(|step| step * 5.0 >= max);
    let step = step.unwrap_or(10.0 * unit);
    (0..=(max / step - 1e-9).ceil() as u32).map(|index| f64::from(index) * step).collect()
}
