//! Drawing plots as SVG. Each says all that it needs to, and has no background, so it can go on any page.

use super::axis::Axis;
use super::text::escape;
use crate::output::GENERATOR;
use crate::results::Spread;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// Okabe and Ito's colours, which those who are colour-blind can tell apart.
pub const BLUE: RGBColor = RGBColor(0x00, 0x72, 0xb2);
pub const SKY: RGBColor = RGBColor(0x56, 0xb4, 0xe9);
pub const GREEN: RGBColor = RGBColor(0x00, 0x9e, 0x73);
pub const ORANGE: RGBColor = RGBColor(0xe6, 0x9f, 0x00);
pub const VERMILION: RGBColor = RGBColor(0xd5, 0x5e, 0x00);
pub const PURPLE: RGBColor = RGBColor(0xcc, 0x79, 0xa7);

/// It stands out as much from white as from a dark page.
pub const GREY: RGBColor = RGBColor(0x78, 0x7d, 0x85);

/// Lengths are in half pixels, since plotters rounds them to whole numbers.
const WIDTH: i32 = 880;
const MARGIN: i32 = 8;
const HEADING: i32 = 82;
const LEGEND_ROW: i32 = 30;
const AXIS: i32 = 76;
const TEXT: f64 = 24.0;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Frame<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Axis, Axis>>;
type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

#[derive(Debug)]
pub struct Plot {
    /// What its file is called.
    pub name: String,
    pub title: String,
    pub subtitle: String,
    pub body: Body,
}

#[derive(Debug)]
pub enum Body {
    Series {
        x: Axis,
        y: Axis,
        form: Form,
        series: Vec<Series>,
    },
    /// Short labels go beside their bars, and others above them.
    Bars {
        axis: Axis,
        bars: Vec<Bar>,
        has_short_labels: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// A line with markers, in a band that shows the spread.
    Curve,
    Line,
    Dots,
}

#[derive(Debug, Clone, Copy)]
pub struct Pen {
    pub colour: RGBColor,
    /// Of its marker, or many for a circle.
    pub corners: u32,
    /// Whether it stands for timings that are emulated or oversubscribed.
    pub is_faint: bool,
}

#[derive(Debug)]
pub struct Series {
    pub label: String,
    pub pen: Pen,
    pub points: Vec<(f64, Spread)>,
}

#[derive(Debug)]
pub struct Bar {
    pub label: String,
    pub pen: Pen,
    pub spread: Spread,
    pub value: String,
}

fn font(size: f64, side: HPos) -> TextStyle<'static> {
    // plotters divides the size by this.
    let font = ("Helvetica, Arial, sans-serif", size * 1.24).into_font();
    font.color(&GREY).pos(Pos::new(side, VPos::Center))
}

impl Plot {
    pub fn svg(&self) -> String {
        let height = match &self.body {
            Body::Series { series, .. } => 470 + LEGEND_ROW * series.len() as i32,
            Body::Bars { bars, has_short_labels, .. } => {
                AXIS + bars.len() as i32 * if *has_short_labels { 34 } else { 64 }
            }
        } + HEADING;
        let mut drawn = String::new();
        let area = SVGBackend::with_string(&mut drawn, (WIDTH as u32, height as u32)).into_drawing_area();
        self.draw(&area).expect("drawing into a string does not fail");
        drop(area);
        let (name, title) = (escape(&self.name), escape(&format!("{}. {}", self.title, self.subtitle)));
        let content = drawn.split_once('>').map_or("", |(_, content)| content);
        format!(
            "<svg data-generator=\"{GENERATOR}\" data-plot=\"{name}\" xmlns=\"http://www.w3.org/2000/svg\" \
             role=\"img\" width=\"{}\" height=\"{}\" viewBox=\"0 0 {WIDTH} {height}\">\
             <title>{title}</title>{content}",
            WIDTH / 2,
            height / 2
        )
    }

    fn draw(&self, area: &Area<'_>) -> Drawn {
        let mut heading = font(29.0, HPos::Left);
        heading.font = heading.font.style(FontStyle::Bold);
        area.draw_text(&self.title, &heading, (MARGIN, 20))?;
        area.draw_text(&self.subtitle, &font(TEXT - 1.0, HPos::Left), (MARGIN, 54))?;
        let area = area.margin(HEADING, 0, 0, 0);
        match &self.body {
            Body::Series { x, y, form, series } => draw_series(&area, x, y, *form, series),
            Body::Bars { axis, bars, has_short_labels } => draw_bars(&area, axis, bars, *has_short_labels),
        }
    }
}

/// Draws the axes and the grid, with this much room on the left and on the right.
fn frame<'a, 'b>(area: &'a Area<'b>, x: &Axis, y: &Axis, (left, right): (i32, i32)) -> Drawn<Frame<'a, 'b>> {
    let mut builder = ChartBuilder::on(area);
    builder.x_label_area_size(AXIS).margin_right(right);
    if y.title.is_empty() {
        builder.margin_left(left)
    } else {
        builder.y_label_area_size(left).margin_top(12)
    };
    let mut frame = builder.build_cartesian_2d(x.clone(), y.clone())?;
    let mut mesh = frame.configure_mesh();
    mesh.bold_line_style(GREY.mix(0.22).stroke_width(2)).axis_style(GREY.mix(0.6).stroke_width(2));
    mesh.label_style(font(TEXT - 1.0, HPos::Center)).axis_desc_style(font(TEXT, HPos::Center));
    mesh.set_all_tick_mark_size(7).x_desc(&x.title).y_desc(&y.title).draw()?;
    Ok(frame)
}

fn draw_marker(area: &Area<'_>, (x, y): (i32, i32), pen: Pen) -> Drawn {
    let radius = if pen.corners > 4 { 6.0 } else { 8.0 };
    let corner = |index: u32| {
        let (sine, cosine) = (std::f64::consts::TAU * f64::from(index) / f64::from(pen.corners)).sin_cos();
        (x + (radius * sine).round() as i32, y - (radius * cosine).round() as i32)
    };
    let style = if pen.is_faint { pen.colour.stroke_width(2) } else { pen.colour.filled() };
    match pen.corners {
        5.. => area.draw(&Circle::new((x, y), radius, style)),
        _ if pen.is_faint => area.draw(&PathElement::new(Vec::from_iter((0..pen.corners + 2).map(corner)), style)),
        _ => area.draw(&Polygon::new(Vec::from_iter((0..pen.corners).map(corner)), style)),
    }
}

fn draw_series(area: &Area<'_>, x: &Axis, y: &Axis, form: Form, series: &[Series]) -> Drawn {
    let (above, legend) =
        area.split_vertically(area.dim_in_pixel().1 as i32 - LEGEND_ROW * series.len() as i32 - MARGIN);
    let frame = frame(&above, x, y, (132, 48))?;
    let (left, top) = area.get_base_pixel();
    for (row, Series { label, pen, points }) in series.iter().enumerate() {
        let pixels = |part: fn(&Spread) -> f64| {
            let pixels = points.iter().map(|(x, spread)| frame.backend_coord(&(*x, part(spread))));
            Vec::from_iter(pixels.map(|(x, y)| (x - left, y - top)))
        };
        let line = pen.colour.stroke_width(if pen.is_faint || form == Form::Line { 2 } else { 4 });
        let mut middle = pixels(|spread| spread.median);
        if form == Form::Dots {
            // Dots that would hide each other are drawn once.
            middle.sort_by_key(|&(x, y)| (x / 4, y / 4));
            middle.dedup_by_key(|&mut (x, y)| (x / 4, y / 4));
            middle.iter().try_for_each(|&at| area.draw(&Circle::new(at, 4, pen.colour.mix(0.75).filled())))?;
        } else {
            area.draw(&PathElement::new(middle.clone(), line))?;
        }
        if form == Form::Curve {
            let band = pixels(|spread| spread.low).into_iter().chain(pixels(|spread| spread.high).into_iter().rev());
            area.draw(&Polygon::new(Vec::from_iter(band), pen.colour.mix(0.16).filled()))?;
            middle.iter().try_for_each(|&at| draw_marker(area, at, *pen))?;
        }
        let height = MARGIN + LEGEND_ROW * row as i32 + LEGEND_ROW / 2;
        if form != Form::Dots {
            legend.draw(&PathElement::new([(MARGIN, height), (MARGIN + 44, height)], line))?;
        }
        if form != Form::Line {
            draw_marker(&legend, (MARGIN + 22, height), *pen)?;
        }
        legend.draw_text(label, &font(TEXT - 1.0, HPos::Left), (MARGIN + 56, height))?;
    }
    Ok(())
}

fn draw_bars(area: &Area<'_>, axis: &Axis, bars: &[Bar], has_short_labels: bool) -> Drawn {
    let frame = frame(area, axis, &Axis::rows(bars.len()), (if has_short_labels { 310 } else { 16 }, 112))?;
    let (left, top) = area.get_base_pixel();
    for (row, Bar { label, pen, spread, value }) in bars.iter().enumerate() {
        let y = frame.backend_coord(&(1.0, row as f64 + if has_short_labels { 0.5 } else { 0.68 })).1 - top;
        let [origin, median, low, high] =
            [axis.origin, spread.median, spread.low, spread.high].map(|x| frame.backend_coord(&(x, 0.0)).0 - left);
        let corners = [(origin.min(median), y - 11), (origin.max(median).max(origin.min(median) + 2), y + 11)];
        area.draw(&Rectangle::new(corners, pen.colour.mix(if pen.is_faint { 0.4 } else { 0.9 }).filled()))?;
        if low < high {
            let whisker = [(low, y - 6), (low, y + 6), (low, y), (high, y), (high, y - 6), (high, y + 6)];
            area.draw(&PathElement::new(whisker, GREY.stroke_width(3)))?;
        }
        let (side, at) = if has_short_labels { (HPos::Right, (296, y)) } else { (HPos::Left, (origin + 4, y - 27)) };
        area.draw_text(label, &font(TEXT - 1.0, side), at)?;
        area.draw_text(value, &font(TEXT, HPos::Right), (WIDTH - MARGIN, y))?;
    }
    let ends = [0.0, bars.len() as f64].map(|row| frame.backend_coord(&(axis.origin, row)));
    area.draw(&PathElement::new(ends.map(|(x, y)| (x - left, y - top)), GREY.stroke_width(2)))
}
