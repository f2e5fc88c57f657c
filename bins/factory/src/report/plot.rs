//! A scatter plot in SVG.

use maud::{Markup, html};

const SIZE: [f64; 2] = [500.0, 320.0];
/// The drawing's left and right, and its bottom and top.
const FRAME: [[f64; 2]; 2] = [[58.0, 470.0], [272.0, 16.0]];
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#00875f", "#b5548b", "#7a62c9", "#946b00"];

/// Points on two axes that begin at zero.
pub struct Plot {
    pub(crate) title: String,
    pub(crate) x_label: &'static str,
    /// How each axis shows a value.
    pub(crate) show: [fn(f64) -> String; 2],
    /// The top of the upright axis, if that is not the points' to say.
    pub(crate) top: Option<f64>,
    pub(crate) points: Vec<Point>,
}

pub(crate) struct Point {
    pub(crate) name: String,
    pub(crate) at: [f64; 2],
    /// An upright interval.
    pub(crate) range: Option<[f64; 2]>,
}

impl Plot {
    pub(super) fn draw(&self) -> Markup {
        let most = |axis: usize| self.points.iter().map(|it| it.at[axis]).fold(0.0, f64::max);
        let ticks = [ticks(most(0)), ticks(self.top.unwrap_or(most(1)))];
        let place = |axis: usize, value: f64| {
            let ([from, to], top) = (FRAME[axis], ticks[axis][ticks[axis].len() - 1]);
            (from + (to - from) * value / top).round()
        };
        let ([[left, right], [bottom, top]], [show_x, show_y]) = (FRAME, self.show);
        let colour = |index: usize| format!("color: {}", COLOURS[index % COLOURS.len()]);
        html! {
            figure {
                figcaption { (self.title) }
                svg viewBox={ "0 0 " (SIZE[0]) " " (SIZE[1]) } role="img" aria-label=(self.title) {
                    @for &tick in &ticks[0] {
                        line.rule x1=(place(0, tick)) x2=(place(0, tick)) y1=(bottom) y2=(top) {}
                        text x=(place(0, tick)) y=(bottom + 22.0) text-anchor="middle" { (show_x(tick)) }
                    }
                    @for &tick in &ticks[1] {
                        line.rule x1=(left) x2=(right) y1=(place(1, tick)) y2=(place(1, tick)) {}
                        text x=(left - 12.0) y=(place(1, tick) + 4.0) text-anchor="end" { (show_y(tick)) }
                    }
                    text x=((left + right) / 2.0) y=(SIZE[1] - 6.0) text-anchor="middle" { (self.x_label) }
                    @for (index, Point { name, at: [x, y], range }) in self.points.iter().enumerate() {
                        g.point style=(colour(index)) {
                            title { (name) ": " (show_y(*y)) " for " (show_x(*x)) }
                            @if let Some([low, high]) = *range {
                                line x1=(place(0, *x)) x2=(place(0, *x)) y1=(place(1, low)) y2=(place(1, high)) {}
                            }
                            circle cx=(place(0, *x)) cy=(place(1, *y)) r="9" {}
                            text x=(place(0, *x)) y=(place(1, *y) + 4.0) text-anchor="middle" { (index + 1) }
                        }
                    }
                }
                ol { @for (index, it) in self.points.iter().enumerate() { li style=(colour(index)) { span { (it.name) } } } }
            }
        }
    }
}

/// Round values from zero to at least `most`, and at least two.
fn ticks(most: f64) -> Vec<f64> {
    let most = if most > 0.0 { most } else { 1.0 };
    let unit = 10f64.powf((most / 5.0).log10().floor());
    let step = [1.0, 2.0, 5.0].map(|it| it * unit).into_iter().find(|it| it * 5.0 >= most);
    let step = step.unwrap_or(10.0 * unit);
    (0..=(most / step - 1e-9).ceil() as u32).map(|index| f64::from(index) * step).collect()
}
