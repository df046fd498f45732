//! Draws a soak's history as SVG: a lane for each host, a bar for each job, a mark for each fault.

use crate::support::harness::Beat;

const PIXELS_PER_SECOND: f64 = 24.0;
const LEFT: f64 = 70.0;
const TOP: f64 = 44.0;
const LANE: f64 = 46.0;

pub struct Strike {
    pub at: f64,
    /// `None` is the store.
    pub host: Option<usize>,
    pub label: &'static str,
}

pub fn draw(store: &str, hosts: usize, beats: &[Beat], strikes: &[Strike]) -> String {
    let (start, end) = (beats[0].at, beats[beats.len() - 1].at);
    let x = |at: f64| LEFT + (at - start) * PIXELS_PER_SECOND;
    let y = |lane: usize| TOP + LANE * lane as f64;
    let (width, bottom) = (x(end) + 70.0, y(hosts + 1));
    let text = |x: f64, y: f64, style: &str, words: &str| {
        format!(r#"<text x="{x:.0}" y="{y:.0}" {style}>{words}</text>"#)
    };
    let line = |at: f64, from: f64, to: f64, style: &str| {
        format!(r#"<path d="M{:.1} {from}V{to}" {style}/>"#, x(at))
    };

    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0} {:.0}" font-family="sans-serif" font-size="12">"#,
            bottom + 26.0
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        text(
            10.0,
            24.0,
            r#"font-size="15""#,
            &format!(
                "Chaos soak on {store}: each bar is a job at work, under it its term; red marks are faults"
            ),
        ),
    ];
    for second in (0..=(end - start) as u32).step_by(5) {
        let at = start + f64::from(second);
        parts.push(line(at, TOP, bottom, r##"stroke="#ddd""##));
        parts.push(text(
            x(at),
            bottom + 16.0,
            r#"text-anchor="middle" fill="gray""#,
            &format!("{second} s"),
        ));
    }
    for lane in 0..=hosts {
        parts.push(text(
            10.0,
            y(lane) + 26.0,
            "",
            &if lane < hosts {
                format!("host {lane}")
            } else {
                "store".to_owned()
            },
        ));
    }
    for job in beats.chunk_by(|one, next| one.term == next.term) {
        let (from, to, top) = (
            x(job[0].at),
            x(job[job.len() - 1].at),
            y(job[0].candidate.parse().unwrap()),
        );
        parts.push(format!(
            r##"<rect x="{from:.1}" y="{}" width="{:.1}" height="14" fill="#2b6cb0"/>"##,
            top + 15.0,
            (to - from).max(1.0)
        ));
        parts.push(text(
            from,
            top + 41.0,
            r##"font-size="10" fill="#2b6cb0""##,
            &job[0].term.to_string(),
        ));
    }
    for strike in strikes {
        let top = y(strike.host.unwrap_or(hosts));
        parts.push(line(
            strike.at,
            top + 2.0,
            top + 31.0,
            r##"stroke="#c53030" stroke-width="2""##,
        ));
        parts.push(text(
            x(strike.at) + 4.0,
            top + 11.0,
            r##"font-size="11" fill="#c53030""##,
            strike.label,
        ));
    }
    parts.join("\n") + "\n</svg>\n"
}
