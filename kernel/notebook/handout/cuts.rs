//! Cuts a figure that is too large for a screen into parts, along its gutters where it has any.

/// Blank space that is kept around what a part shows, in pixels.
const MARGIN: f32 = 4.0;
/// What a cut costs for each shape or label that it crosses, and for each screen that it leaves.
const SHAPE_COST: usize = 1;
const LABEL_COST: usize = 1000;
const SCREEN_COST: usize = 4;

/// From and to, across and then down.
#[derive(Clone, Copy)]
pub struct Area(pub [[f32; 2]; 2]);

/// Something that is drawn.
#[derive(Clone, Copy)]
pub struct Mark {
    pub area: Area,
    pub is_label: bool,
}

/// A place to cut. A lesser one is better.
#[derive(PartialEq, PartialOrd)]
struct Cut {
    cost: usize,
    /// The width of the gutter, negated.
    narrowness: f32,
    axis: usize,
    at: f32,
}

/// The parts of `whole`, none larger than `room`, in reading order.
pub fn cut(whole: Area, marks: &[Mark], room: [f32; 2]) -> Vec<Area> {
    if (0..2).all(|axis| whole.length(axis) <= room[axis]) {
        return vec![whole];
    }
    let is_background = |mark: &Mark| {
        !mark.is_label && (0..2).all(|axis| mark.area.length(axis) >= 0.99 * whole.length(axis))
    };
    let marks = Vec::from_iter(marks.iter().copied().filter(|mark| !is_background(mark)));
    let mut parts = Vec::new();
    divide(whole, &marks, room, &mut parts);
    if parts.is_empty() {
        parts.push(Area(
            [0, 1].map(|axis| [0.0, whole.length(axis).min(room[axis])]),
        ));
    }
    parts
}

fn divide(area: Area, marks: &[Mark], room: [f32; 2], parts: &mut Vec<Area>) {
    let marks = Vec::from_iter(marks.iter().copied().filter(|it| it.area.overlaps(area)));
    let Some(drawn) = marks.iter().map(|it| it.area).reduce(Area::union) else {
        return;
    };
    let area = drawn.grown(MARGIN).within(area);
    let too_long = (0..2).filter(|&axis| area.length(axis) > room[axis]);
    let cuts = too_long.filter_map(|axis| best_cut(area, &marks, axis, room[axis]));
    let Some(Cut { axis, at, .. }) = cuts.reduce(|a, b| if b < a { b } else { a }) else {
        return parts.push(area);
    };
    let labels = marks.iter().filter(|it| it.is_label).map(|it| it.area);
    let crossed = labels.filter(|it| it.crosses(axis, at)).reduce(Area::union);
    let (axis, end, start) = match crossed {
        None => (axis, at, at),
        // A title or a note that runs across the gutter is parted from the rest first.
        Some(labels) => match gutter_beside(labels, area, &marks, 1 - axis) {
            Some(at) => (1 - axis, at, at),
            // Otherwise the parts overlap, so that the second has those labels whole.
            None => {
                let earliest = (area.0[axis][0] + room[axis] / 8.0).min(at);
                (axis, at, (labels.0[axis][0] - 1.0).max(earliest))
            }
        },
    };
    let (mut first, mut second) = (area, area);
    (first.0[axis][1], second.0[axis][0]) = (end, start);
    divide(first, &marks, room, parts);
    divide(second, &marks, room, parts);
}

/// The cheapest cut that leaves a first part of at most `room`.
fn best_cut(area: Area, marks: &[Mark], axis: usize, room: f32) -> Option<Cut> {
    let start = area.0[axis][0];
    let mut costs =
        Vec::from_iter((0..room as usize).map(|pixel| {
            SCREEN_COST * ((area.length(axis) - pixel as f32) / room).ceil() as usize
        }));
    for mark in marks {
        let [from, to] = mark.area.0[axis].map(|it| (it - start).max(0.0).ceil() as usize);
        let cost = if mark.is_label {
            LABEL_COST
        } else {
            SHAPE_COST
        };
        (costs.iter_mut().take(to).skip(from)).for_each(|sum| *sum += cost);
    }
    // A sliver is no use, and would be no progress.
    let mut pixel = costs.len() / 8;
    let cuts = costs[pixel..].chunk_by(|a, b| a == b).map(|gutter| {
        pixel += gutter.len();
        Cut {
            cost: gutter[0],
            narrowness: -(gutter.len() as f32),
            axis,
            at: start + (pixel - gutter.len().div_ceil(2)) as f32,
        }
    });
    cuts.reduce(|best, next| {
        let is_better = (best.cost, best.narrowness) < (next.cost, next.narrowness);
        if is_better { best } else { next }
    })
}

/// A line just before or after `labels` that crosses nothing and has something on both sides.
fn gutter_beside(labels: Area, area: Area, marks: &[Mark], axis: usize) -> Option<f32> {
    let ([from, to], [first, last]) = (labels.0[axis], area.0[axis]);
    [from - 0.5, to + 0.5].into_iter().find(|&at| {
        let is_inside = first + 2.0 * MARGIN < at && at < last - 2.0 * MARGIN;
        is_inside && !marks.iter().any(|it| it.area.crosses(axis, at))
    })
}

impl Area {
    pub fn scaled(self, scale: f32) -> Self {
        Self(self.0.map(|span| span.map(|it| it * scale)))
    }

    fn length(self, axis: usize) -> f32 {
        self.0[axis][1] - self.0[axis][0]
    }

    fn crosses(self, axis: usize, at: f32) -> bool {
        self.0[axis][0] < at && at < self.0[axis][1]
    }

    fn overlaps(self, other: Self) -> bool {
        (0..2).all(|axis| self.0[axis][0] < other.0[axis][1] && other.0[axis][0] < self.0[axis][1])
    }

    fn grown(self, margin: f32) -> Self {
        Self(self.0.map(|[from, to]| [from - margin, to + margin]))
    }

    fn union(self, other: Self) -> Self {
        self.combined(other, |[a, b], [c, d]| [a.min(c), b.max(d)])
    }

    fn within(self, other: Self) -> Self {
        self.combined(other, |[a, b], [c, d]| [a.max(c), b.min(d)])
    }

    fn combined(self, other: Self, spans: fn([f32; 2], [f32; 2]) -> [f32; 2]) -> Self {
        Self([0, 1].map(|axis| spans(self.0[axis], other.0[axis])))
    }
}
