//! Makes marked secrets, spells them as programs do, and finds them again.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::json;

/// What stands between the two marks of a secret.
const AWKWARD: [&str; 10] = ["", "-", " ", "\"", "'", "\\", "<&>", "/+=", "é}", "@:"];

pub struct Planter {
    random: ChaCha8Rng,
    /// The values that the product has been given a way to know.
    known: Vec<String>,
    /// What no output may hold, and where it was planted.
    marks: Vec<(String, String)>,
    /// Each input's name has to show in some output, or the search would prove nothing.
    inputs: Vec<String>,
}

fn in_json(text: &str) -> String {
    let quoted = json!(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

impl Planter {
    pub fn new(seed: u64) -> Self {
        let random = ChaCha8Rng::seed_from_u64(seed);
        Self { random, known: Vec::new(), marks: Vec::new(), inputs: Vec::new() }
    }

    fn joined_by(&mut self, place: &str, between: &str) -> String {
        let marks =
            [(); 2].map(|()| format!("q{}", Alphanumeric.sample_string(&mut self.random, 6)));
        self.marks.extend(marks.iter().map(|mark| (mark.clone(), place.to_owned())));
        marks.join(between)
    }

    /// A secret of letters and digits.
    pub fn word(&mut self, place: &str) -> String {
        self.joined_by(place, "")
    }

    pub fn value(&mut self, place: &str) -> String {
        let between = AWKWARD.choose(&mut self.random).unwrap();
        self.joined_by(place, between)
    }

    pub fn lines(&mut self, place: &str) -> String {
        format!("{}\n{}\n", self.word(place), self.word(place))
    }

    /// From now on, texts quote this value with no name beside it.
    pub fn known(&mut self, value: String) -> String {
        self.known.push(value.clone());
        value
    }

    fn encoded(&mut self, place: &str, encoded: String, from: usize) -> String {
        self.marks.push((encoded[from..from + 10].to_owned(), place.to_owned()));
        encoded
    }

    fn respelt(&mut self, place: &str, value: &str) -> String {
        let place = &format!("{place}, quoting {value:?}");
        match self.random.random_range(0..10) {
            0 => json!(value).to_string(),
            1 => in_json(&in_json(value)),
            2 => in_json(value)
                .replace('<', r"\u003c")
                .replace('>', r"\u003e")
                .replace('&', r"\u0026"),
            3 => serde_urlencoded::to_string([("q", value)]).unwrap(),
            4 => self.encoded(place, BASE64_STANDARD.encode(value), 2),
            5 => {
                let user = &"admin"[..self.random.random_range(3..6)];
                self.encoded(place, BASE64_URL_SAFE.encode(format!("{user}:{value}")), 10)
            }
            6 => self.encoded(place, value.bytes().map(|byte| format!("{byte:02x}")).collect(), 2),
            7 => value.replace('\n', "\n    "),
            _ => value.to_owned(),
        }
    }

    /// A new secret that nobody knows, beside a name or in a shape that gives it away.
    fn recognizable(&mut self, place: &str) -> String {
        let names = [
            "password",
            "DB_PASSWORD",
            "passphrase",
            "apiKey",
            "client-secret",
            "auth.token",
            "MAIL_KEY",
        ];
        let name = names.choose(&mut self.random).unwrap();
        let (word, value, lines) = (self.word(place), self.value(place), self.lines(place));
        match self.random.random_range(0..14) {
            0 => format!("{name}={word}"),
            1 => format!("{name}: {word}"),
            2 => json!({*name: value}).to_string(),
            3 => json!({*name: lines}).to_string(),
            4 => in_json(&json!({*name: value}).to_string()),
            5 => json!({"name": name, "value": value}).to_string(),
            6 => format!("{name}='{}'", value.replace('\'', "''")),
            7 => format!("postgres://shop:{}@db", utf8_percent_encode(&value, NON_ALPHANUMERIC)),
            8 => format!("Authorization: Bearer {word}"),
            9 => format!("--{name} {word}"),
            10 => format!("sha256~{word}"),
            11 => json!({"kind": "Secret", "data": {"a": self.encoded(place, BASE64_STANDARD.encode(value), 2)}})
                .to_string(),
            12 => format!("-----BEGIN PRIVATE KEY-----\n{lines}-----END PRIVATE KEY-----"),
            _ => format!("\n{name}: |\n  {word}\n  {}\n", self.word(place)),
        }
    }

    /// What this input says: its own name, and then new secrets and each known one, in any order.
    pub fn text(&mut self, input: &str) -> String {
        self.inputs.push(format!("from-{input}"));
        let mut parts = vec![self.recognizable(input), self.recognizable(input)];
        parts.extend(self.known.clone().iter().map(|value| self.respelt(input, value)));
        parts.shuffle(&mut self.random);
        // Some outputs show only a first line or a last one.
        let [first, last] = [(); 2].map(|()| self.word(input));
        format!("from-{input} token={first} ; {} ; from-{input} token={last}", parts.join(" ; "))
    }

    /// `outputs` are all that was written or sent since the last call.
    #[track_caller]
    pub fn assert_all_hidden(&mut self, outputs: &str) {
        for (mark, place) in &self.marks {
            let leak = outputs.lines().find(|line| line.contains(mark));
            assert!(leak.is_none(), "{mark}, planted in {place}, is in: {}", leak.unwrap());
        }
        for input in self.inputs.drain(..) {
            assert!(outputs.contains(&input), "no output has anything {input}");
        }
    }
}
