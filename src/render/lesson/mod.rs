//! Draws claims, scoreboards, exercises and tables.

use super::Rendered;
use super::style::{PALETTE, escape};
use super::table::TextTable;
use crate::Result;
use crate::lesson::{Attempt, Claim, Prediction, Scoreboard, Table, Verdict, View};

type Colour = (u8, u8, u8);

const BLUE: Colour = PALETTE[0];
const AMBER: Colour = PALETTE[1];
const GREEN: Colour = PALETTE[2];
const RED: Colour = PALETTE[3];

pub(super) fn render(view: &View) -> Result<Vec<Rendered>> {
    Ok(vec![match view {
        View::Claims(claims) => cards(claims.iter().map(claim_card)),
        View::Predictions(predictions) => cards(predictions.iter().map(prediction_card)),
        View::Scoreboard(scoreboard) => scoreboard_table(scoreboard).render(),
        View::Table(table) => plain_table(table.clone()).render(),
    }])
}

/// A result in a word or two, what it is about, and a line of evidence.
struct Card {
    colour: Colour,
    result: String,
    subject: String,
    evidence: String,
}

impl Card {
    fn text(&self) -> String {
        format!("{}: {}\n    {}", self.result, self.subject, self.evidence)
    }

    /// The text keeps the page's own colour over a faint tint, so that it reads in any theme.
    fn html(&self) -> String {
        let (red, green, blue) = self.colour;
        format!(
            "<div style=\"border-left:4px solid rgb({red},{green},{blue});\
             background-color:rgba({red},{green},{blue},0.1);padding:4px 10px;margin:4px 0\">\
             <b>{}:</b> {}<br><span style=\"font-size:90%\">{}</span></div>",
            escape(&self.result),
            escape(&self.subject),
            escape(&self.evidence),
        )
    }
}

fn cards(cards: impl Iterator<Item = Card>) -> Rendered {
    let (text, html): (Vec<_>, String) = cards.map(|card| (card.text(), card.html())).unzip();
    Rendered {
        text: text.join("\n"),
        html: Some(html),
        svg: None,
    }
}

fn claim_card(claim: &Claim) -> Card {
    let colour = match claim.verdict {
        Verdict::Holds => GREEN,
        Verdict::DoesNotHold => RED,
        Verdict::Inconclusive => AMBER,
    };
    Card {
        colour,
        result: marked(claim.verdict),
        subject: claim.statement.clone(),
        evidence: format!(
            "{} · {} · stated: {} · observed: {}",
            claim.id, claim.kind, claim.stated, claim.observed
        ),
    }
}

fn prediction_card(prediction: &Prediction) -> Card {
    let (colour, result, evidence) = match &prediction.attempt {
        Attempt::Unsolved => (
            BLUE,
            "Unsolved",
            "Replace None with Some(your prediction) and run the cell again.".into(),
        ),
        Attempt::Correct(value) => (GREEN, "Correct", format!("predicted and observed: {value}")),
        Attempt::Mistaken { predicted } => (RED, "Not quite", format!("predicted: {predicted}")),
    };
    Card {
        colour,
        result: result.into(),
        subject: prediction.question.clone(),
        evidence,
    }
}

/// A verdict behind a sign that the eye can find in a long column, in greyscale too.
fn marked(verdict: Verdict) -> String {
    let sign = match verdict {
        Verdict::Holds => '✓',
        Verdict::DoesNotHold => '✗',
        Verdict::Inconclusive => '?',
    };
    format!("{sign} {verdict}")
}

/// The evidence is left out: each claim showed its own, and a page is too narrow for it here.
fn scoreboard_table(scoreboard: &Scoreboard) -> TextTable {
    let totals = Verdict::ALL.map(|verdict| format!("{verdict} {}", scoreboard.count(verdict)));
    let row = |claim: &Claim| {
        vec![
            claim.id.clone(),
            marked(claim.verdict),
            claim.kind.to_string(),
            claim.statement.clone(),
        ]
    };
    let header = ["claim", "verdict", "kind", "statement"];
    TextTable {
        title: format!("Scoreboard: {}", totals.join(" · ")),
        header: header.map(String::from).into(),
        rows: scoreboard.claims.iter().map(row).collect(),
        notes: Vec::new(),
    }
}

fn plain_table(table: Table) -> TextTable {
    TextTable {
        title: table.title,
        header: table.header,
        rows: table.rows,
        notes: table.notes,
    }
}
