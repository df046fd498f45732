//! What `lead-exec cron` keeps in controls. Never change these samples in `fixtures/v3`.

use crate::support::harness::*;
use lead_exec::core::controls::Controls;
use lead_exec::core::time::WallTime;

/// It must be written back as it was, even with a field of a later release inside `part`.
fn open(name: &str, part: &str) -> Controls {
    let path = repository(&format!("tests/fixtures/v3/{name}.json"));
    let mut stored: Value = fs::read_to_string(path).unwrap().parse().unwrap();
    stored[part]["later"] = json!(true);
    let controls = Controls::parse(&stored.to_string(), WallTime(0)).unwrap();
    assert_eq!(json!(controls), stored);
    controls
}

#[test]
fn a_declaration_and_a_crontabs_status_open() {
    let declared = open("declaration", "declaration").declaration.unwrap();
    assert_eq!(
        declared.schedule.stored.to_string(),
        "'0 3 * * *' in Europe/Berlin"
    );
    assert!(declared.objection_to("shop").unwrap().contains("has left"));
    let status = open("crontab", "crontab").crontab.unwrap();
    let complaints: Vec<_> = status.complaints(declared.since()).collect();
    assert!(matches!(&complaints[..], [one] if one.starts_with("on web-1, the last good jobs")));
}
