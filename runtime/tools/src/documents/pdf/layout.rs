//! Turns the glyphs that a page draws into words and lines. A PDF has neither, only positions.
//!
//! The glyphs are taken in the order in which they are drawn, which keeps columns apart.

use std::ops::Range;

use hayro_interpret::font::{Glyph, GlyphRun, PositionedGlyph};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect, Shape, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, InterpreterSettings, RectExt, SoftMask, interpret_page,
};

/// The size of a font, in the units that its glyphs are measured in.
const UNITS_PER_EM: f64 = 1000.0;
// These distances are in ems.
const WORD_GAP: f64 = 0.15;
const COLUMN_GAP: f64 = 1.5;
/// More than a superscript is raised.
const LINE_GAP: f64 = 0.6;
const PARAGRAPH_GAP: f64 = 1.7;
/// Text that is drawn again this close to itself is an outline, a shadow or a bold face.
const OVERPRINT_DISTANCE: f64 = 0.08;
const UNDERSCORE_WIDTH: Range<f64> = 0.2..0.7;
/// How far from the baseline any part of an underscore may be.
const UNDERSCORE_HEIGHT: f64 = 0.07;

/// What one page holds.
pub(super) enum PageContent {
    /// Whole lines.
    Text(String),
    NoText,
    UnknownCharacters,
    Damaged,
}

pub(super) fn read_page<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>) -> PageContent {
    let bounds: Rect = page.media_box().to_kurbo();
    let settings = InterpreterSettings::default();
    let mut context = Context::new(Affine::IDENTITY, bounds, cache, page.xref(), settings);
    let mut collector = TextCollector::default();
    interpret_page(page, &mut context, &mut collector);

    let text = collector.text.trim();
    let unknown = text.matches(char::REPLACEMENT_CHARACTER).count();
    let all = text.chars().filter(|character| !character.is_whitespace()).count();
    if all == 0 {
        let is_lost = page.raw().contains_key(b"Contents") && page.page_stream().is_none();
        return if is_lost { PageContent::Damaged } else { PageContent::NoText };
    }
    if unknown * 2 > all {
        return PageContent::UnknownCharacters;
    }
    PageContent::Text(format!("{text}\n"))
}

#[derive(Default)]
struct TextCollector {
    text: String,
    last_glyph: Option<GlyphPlace>,
    /// Where the last run of glyphs started, and their codes.
    last_run: Option<(Point, Vec<u32>)>,
}

/// Where a glyph is on the page.
#[derive(Clone, Copy)]
struct GlyphPlace {
    start: Point,
    end: Point,
    /// The direction of writing, with a length of one.
    direction: Vec2,
    /// The font's size.
    em: f64,
}

impl GlyphPlace {
    fn new(glyph: &PositionedGlyph<'_>, page_transform: Affine, mode: WritingMode) -> Self {
        let width = match &**glyph {
            Glyph::Outline(glyph) => glyph.advance_width(),
            Glyph::Type3(glyph) => glyph.advance_width(),
        };
        let width = width.map_or(UNITS_PER_EM / 2.0, f64::from);
        let (forward, advance) = match mode {
            WritingMode::Horizontal => (Vec2::new(1.0, 0.0), width),
            WritingMode::Vertical => (Vec2::new(0.0, -1.0), UNITS_PER_EM),
        };
        // A Type 3 font may have any scale, so its size is also guessed from the glyph's width.
        let em = match &**glyph {
            Glyph::Type3(_) if width > 2.0 * UNITS_PER_EM => 2.0 * width,
            _ => UNITS_PER_EM,
        };

        let transform = page_transform * glyph.transform();
        let start = transform * Point::ZERO;
        let unit = transform * forward.to_point() - start;
        Self {
            start,
            end: start + unit * advance,
            direction: unit.normalize(),
            em: unit.length() * em,
        }
    }

    /// The white space between this glyph and the `next`.
    fn separator(&self, next: &Self) -> &'static str {
        let gap = (next.start - self.end) / self.em.max(next.em);
        let along = gap.dot(self.direction);
        let across = gap.cross(self.direction).abs();
        if across > PARAGRAPH_GAP {
            "\n\n"
        } else if across > LINE_GAP {
            "\n"
        } else if along.abs() > COLUMN_GAP {
            "  "
        } else if along > WORD_GAP {
            " "
        } else {
            ""
        }
    }
}

impl TextCollector {
    fn add_glyph(&mut self, characters: &str, place: GlyphPlace) {
        let separator = self.last_glyph.replace(place).map_or("", |last| last.separator(&place));
        if !separator.is_empty() {
            self.text.truncate(self.text.trim_end_matches(' ').len());
            let is_line_empty = self.text.ends_with('\n');
            self.text += if is_line_empty && separator.starts_with('\n') { "" } else { separator };
        }
        // Justified text may have both a gap and a space between its words.
        let characters =
            if separator.ends_with(' ') { characters.trim_start() } else { characters };
        for character in characters.chars() {
            match character {
                'ﬀ' => self.text += "ff",
                'ﬁ' => self.text += "fi",
                'ﬂ' => self.text += "fl",
                'ﬃ' => self.text += "ffi",
                'ﬄ' => self.text += "ffl",
                'ﬅ' | 'ﬆ' => self.text += "st",
                _ if character.is_whitespace() => self.text.push(' '),
                _ if character.is_control() => self.text.push(char::REPLACEMENT_CHARACTER),
                _ => self.text.push(character),
            }
        }
    }
}

fn characters_of(glyph: &Glyph<'_>) -> String {
    match (glyph.as_unicode(), glyph) {
        (Some(BfString::Char(character)), _) => character.into(),
        (Some(BfString::String(characters)), _) => characters,
        // TeX's bitmap fonts name no characters, but their codes are mostly those of ASCII.
        (None, Glyph::Type3(_)) => match u8::try_from(glyph.char_code()) {
            Ok(code @ 11..=15) => ["ff", "fi", "fl", "ffi", "ffl"][usize::from(code - 11)].into(),
            Ok(code @ b' '..=b'~') => char::from(code).into(),
            _ => char::REPLACEMENT_CHARACTER.into(),
        },
        (None, _) => char::REPLACEMENT_CHARACTER.into(),
    }
}

impl<'a> Device<'a> for TextCollector {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        let place_of = |glyph| GlyphPlace::new(glyph, props.transform, run.writing_mode());
        let Some(first) = run.glyphs().first().map(place_of) else { return };
        let codes = Vec::from_iter(run.glyphs().iter().map(|glyph| glyph.char_code()));
        let is_overprint = self.last_run.as_ref().is_some_and(|(start, last_codes)| {
            *last_codes == codes && start.distance(first.start) < OVERPRINT_DISTANCE * first.em
        });
        self.last_run = Some((first.start, codes));
        if is_overprint {
            return;
        }

        for glyph in run.glyphs() {
            self.add_glyph(&characters_of(glyph), place_of(glyph));
        }
    }

    /// TeX draws an underscore as a short line, without which `size_t` would be two words.
    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'a>, _: &DrawMode) {
        let Some(last) = self.last_glyph else { return };
        let bounds = props.transform.transform_rect_bbox(path.bounding_box());
        let baseline = last.end.y;
        let height = (bounds.y0 - baseline).abs().max((bounds.y1 - baseline).abs());
        let is_underscore = height < UNDERSCORE_HEIGHT * last.em
            && UNDERSCORE_WIDTH.contains(&(bounds.width() / last.em))
            && (bounds.x0 - last.end.x).abs() < last.em;
        if is_underscore {
            let [start, end] = [bounds.x0, bounds.x1].map(|x| Point::new(x, baseline));
            self.add_glyph("_", GlyphPlace { start, end, ..last });
        }
    }

    fn draw_image(&mut self, _: Image<'a, '_>, _: ImageDrawProps<'a>) {}

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn pop_clip(&mut self) {}

    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'a>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }

    fn pop_transparency_group(&mut self) {}
}
