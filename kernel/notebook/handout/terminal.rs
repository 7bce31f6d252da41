//! Text as a terminal would leave it: in colour, and with overwritten lines gone.

use super::colours::in_any_theme;
use anstyle_parse::{Params, Parser, Perform};
use dispatch_lab::render::style::escape;

/// The sixteen named colours, each dark enough for white paper.
const NAMED: [u32; 16] = [
    0x3e424d, 0xc62828, 0x00784a, 0x8a6a00, 0x1565c0, 0x9c3a94, 0x00747a, 0x70747c, //
    0x5d6772, 0xb22b31, 0x007427, 0x946200, 0x0065ca, 0xa03196, 0x1f7377, 0x6b7078,
];

#[derive(Clone, Copy, Default, PartialEq)]
struct Pen {
    is_bold: bool,
    is_italic: bool,
    is_underlined: bool,
    is_inverse: bool,
    ink: Option<u32>,
    ground: Option<u32>,
}

#[derive(Default)]
struct Screen {
    pen: Pen,
    /// The finished lines.
    html: String,
    line: Vec<(Pen, String)>,
    /// After a carriage return, the next character starts the line again.
    is_returned: bool,
}

/// `text` as the contents of a `pre`. Each run of one style is one element, so none nests.
pub fn html(text: &str) -> String {
    let (mut parser, mut screen) = (<Parser>::new(), Screen::default());
    (text.bytes()).for_each(|byte| parser.advance(&mut screen, byte));
    screen.end_line();
    screen.html.trim_end().to_owned()
}

impl Screen {
    fn end_line(&mut self) {
        for (pen, text) in self.line.drain(..) {
            self.html += &pen.write(&text);
        }
        self.html += "\n";
        self.is_returned = false;
    }
}

impl Perform for Screen {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.is_returned) {
            self.line.clear();
        }
        match self.line.last_mut() {
            Some((pen, run)) if *pen == self.pen => run.push(character),
            _ => self.line.push((self.pen, character.into())),
        }
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\n' => self.end_line(),
            b'\r' => self.is_returned = true,
            b'\t' => self.print('\t'),
            b'\x08' => {
                self.line.last_mut().map(|(_, run)| run.pop());
                self.line.pop_if(|(_, run)| run.is_empty());
            }
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &Params, _: &[u8], _: bool, action: u8) {
        if action == b'm' {
            self.pen.set(&mut parameters.iter().flatten().copied());
        }
    }
}

impl Pen {
    /// Applies the codes of "select graphic rendition" (ECMA-48, 8.3.117).
    fn set(&mut self, codes: &mut impl Iterator<Item = u16>) {
        while let Some(code) = codes.next() {
            let named = |first: u16| Some(NAMED[usize::from(code - first)]);
            match code {
                0 => *self = Self::default(),
                1 | 22 => self.is_bold = code == 1,
                3 | 23 => self.is_italic = code == 3,
                4 | 24 => self.is_underlined = code == 4,
                7 | 27 => self.is_inverse = code == 7,
                30..=37 => self.ink = named(30),
                90..=97 => self.ink = named(82),
                40..=47 => self.ground = named(40),
                100..=107 => self.ground = named(92),
                38 => self.ink = extended_colour(codes),
                48 => self.ground = extended_colour(codes),
                39 => self.ink = None,
                49 => self.ground = None,
                _ => {}
            }
        }
    }

    fn write(self, text: &str) -> String {
        if self == Self::default() {
            return escape(text).into_owned();
        }
        let (ink, ground) = if self.is_inverse {
            (self.ground, self.ink.or(Some(NAMED[0])))
        } else {
            (self.ink, self.ground)
        };
        // One named colour cannot be read on another.
        let is_named = |colour: Option<u32>| colour.is_some_and(|it| NAMED.contains(&it));
        let ink = ink.filter(|_| !(is_named(ink) && is_named(ground)));
        let [ink, ground] = [ink, ground].map(|colour| colour.map(|it| format!("#{it:06x}")));
        let declarations = [
            ("font-weight", self.is_bold.then_some("bold")),
            ("font-style", self.is_italic.then_some("italic")),
            ("text-decoration", self.is_underlined.then_some("underline")),
            ("color", ink.as_deref()),
            ("background", ground.as_deref()),
        ];
        let set = (declarations.iter()).filter_map(|&(name, value)| Some((name, value?)));
        let style = in_any_theme(&Vec::from_iter(set));
        format!("<span style=\"{style}\">{}</span>", escape(text))
    }
}

/// A colour given as red, green and blue, or by its number in xterm's 256.
fn extended_colour(codes: &mut impl Iterator<Item = u16>) -> Option<u32> {
    let mut next = || codes.next().map(|code| u32::from(code.min(255)));
    let channels = match next()? {
        2 => [next()?, next()?, next()?],
        _ => match next()? {
            named @ ..16 => return Some(NAMED[named as usize]),
            grey @ 232.. => [8 + 10 * (grey - 232); 3],
            cube => {
                [36, 6, 1].map(|step| [0, 95, 135, 175, 215, 255][(cube as usize - 16) / step % 6])
            }
        },
    };
    Some(channels.iter().fold(0, |colour, it| colour << 8 | it))
}
