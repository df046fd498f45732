//! Each source of credentials, with a stand-in on loopback. The keys are real ones from MinIO.

use crate::support::harness::*;
use crate::support::http::{Request, Scripted, respond};
use crate::support::servers::{S3_KEY_ID, S3_SECRET};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

const ROLE: &str = "arn:aws:iam::123456789012:role/jobs";
const SESSION_TTL: &str = "x-aws-ec2-metadata-token-ttl-seconds: 21600\r\n";

/// A job that has no credentials yet, and finds the service as the AWS tools do.
fn job(room: &Room, port: u16, script: &str) -> Command {
    let mut command = room.job("a", "", script);
    let nowhere = "http://127.0.0.1:1";
    command.env_remove("LEAD_EXEC_TOKEN").envs([
        ("LEAD_EXEC_ENDPOINT", "s3://bucket/rooms"),
        ("AWS_ENDPOINT_URL", &format!("http://127.0.0.1:{port}")),
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", nowhere),
        // Should a setting be passed over, nothing leaves this host.
        ("https_proxy", nowhere),
    ]);
    command
}

fn quick_job(room: &Room) -> Command {
    job(room, room.server.port, "true")
}

fn write_profiles(room: &Room, config: &str, credentials: &str) {
    fs::create_dir_all(room.path(".aws")).unwrap();
    room.write(".aws/config", config);
    room.write(".aws/credentials", credentials);
}

fn own_keys() -> String {
    format!("aws_access_key_id = {S3_KEY_ID}\r\naws_secret_access_key={S3_SECRET} # ours\r\n")
}

/// The id, the secret and the session's token.
fn temporary_keys(port: u16) -> [String; 3] {
    let mut curl = Command::new("curl");
    curl.args([
        "-sSf",
        "--noproxy",
        "*",
        "--aws-sigv4",
        "aws:amz:us-east-1:sts",
    ])
    .args(["--user", &format!("{S3_KEY_ID}:{S3_SECRET}")])
    .args(["-d", "Action=AssumeRole&Version=2011-06-15"])
    .arg(format!("http://127.0.0.1:{port}/"));
    let xml = output_of(&mut curl);
    ["AccessKeyId", "SecretAccessKey", "SessionToken"].map(|name| {
        let rest = xml.split_once(&format!("<{name}>")).unwrap().1;
        rest.split('<').next().unwrap().to_owned()
    })
}

/// Hands out new keys for each request, and says that they end soon.
#[derive(Clone)]
struct Issuer {
    port: u16,
    lifetime: Duration,
    issued: Arc<Mutex<Vec<String>>>,
}

impl Issuer {
    fn new(room: &Room) -> Self {
        Self {
            port: room.server.port,
            lifetime: Duration::from_secs(4),
            issued: Arc::default(),
        }
    }

    fn issue(&self) -> [String; 4] {
        let [id, secret, session] = temporary_keys(self.port);
        self.issued.lock().unwrap().push(id.clone());
        let end = humantime::format_rfc3339_millis(SystemTime::now() + self.lifetime);
        [id, secret, session, end.to_string()]
    }

    fn json(&self) -> String {
        let [id, secret, session, end] = self.issue();
        let keys = json!({
            "Code": "Success", "AccessKeyId": id, "SecretAccessKey": secret, "Token": session, "Expiration": end
        });
        keys.to_string()
    }

    fn xml(&self) -> String {
        let [id, secret, session, end] = self.issue();
        format!(
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
             <AccessKeyId>{id}</AccessKeyId><SecretAccessKey>{secret}</SecretAccessKey>\
             <SessionToken>{session}</SessionToken><Expiration>{end}</Expiration></Credentials>\
             </AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
        )
    }

    /// Runs a job until it has signed with three sets of keys.
    fn assert_refreshes(&self, room: &Room, variables: &[(&str, &str)]) {
        let link = room.link();
        let mut command = job(room, link.port, "hold go");
        let mut leader = room.lead(command.envs(variables.iter().copied()));
        until("three sets of keys were used", || {
            assert!(!leader.has_ended(), "{}", leader.stderr());
            let issued = self.issued.lock().unwrap().clone();
            issued.iter().filter(|id| link.count(id) > 0).count() >= 3
        });
        room.write("go", "");
        leader.end().exits(0).silently();
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn keys_come_from_variables_or_a_profile() {
    let room = Room::new(Kind::S3);
    quick_job(&room).run().refuses(77, "no AWS credentials");
    let [id, secret, session] = temporary_keys(room.server.port);
    let variables = [
        ("AWS_ACCESS_KEY_ID", id.as_str()),
        ("AWS_SECRET_ACCESS_KEY", &secret),
        ("AWS_SESSION_TOKEN", &session),
    ];
    let with = |count: usize| quick_job(&room).envs(variables[..count].to_vec()).run();
    with(1).refuses(64, "set both");
    let refused = with(2).refuses(77, "check the AWS credentials");
    assert!(!refused.stderr.contains(&secret));

    let config = format!(
        "\u{feff}; ours\n[profile  ops]\ns3 =\n  region = not/ours\n\
         endpoint_url = http://127.0.0.1:{}\n[profile sso]\nsso_session = corp\n",
        room.server.port
    );
    let wrong_keys = "aws_access_key_id = x\naws_secret_access_key = y\n";
    let credentials = format!("[default]\n{wrong_keys}[ops]\r\n{}", own_keys());
    write_profiles(&room, &config, &credentials);
    with(3).exits(0).silently();
    with(0).exits(77);
    let with_profile = |name| quick_job(&room).env("AWS_PROFILE", name).run();
    with_profile("ops").exits(0).silently();
    with_profile("sso").refuses(77, "corp");
    // The endpoint's profile comes before the variables.
    let mut chosen = quick_job(&room);
    chosen.env("LEAD_EXEC_ENDPOINT", "s3://bucket/rooms?profile=ops");
    chosen.envs(variables[..2].to_vec()).run().exits(0);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_profile_assumes_its_role_even_on_a_host_whose_clock_is_off() {
    let room = Room::new(Kind::S3);
    let role = |source| format!("role_arn = {ROLE}\nsource_profile = {source}\n");
    let config = format!(
        "[default]\n{}[profile loop]\n{}[profile back]\n{}",
        role("base"),
        role("back"),
        role("loop")
    );
    write_profiles(&room, &config, &format!("[base]\n{}", own_keys()));
    let link = room.link();
    let mut command = job(&room, link.port, "true");
    command.clock_off_by(3_600_000).run().exits(0).silently();
    assert!(link.count("Action=AssumeRole&") > 0 && link.count("x-amz-security-token:") > 0);
    quick_job(&room)
        .env("AWS_PROFILE", "loop")
        .run()
        .refuses(77, "loop");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_web_identity_is_exchanged_again_with_the_newest_token() {
    let room = Room::new(Kind::S3);
    let issuer = Issuer::new(&room);
    let file = room.path("jwt");
    room.write("jwt", "jwt-s3cret-0\n");
    let (keys, rotated) = (issuer.clone(), file.clone());
    let sts = Scripted::new(move |request, out| {
        if !request.body.contains("role%2Fjobs") {
            let body = format!(
                "<E><Code>AccessDenied</Code><Message>{}</Message></E>",
                request.body.replace('&', " ")
            );
            return respond(out, 403, "", &body);
        }
        fs::write(&rotated, "jwt-s3cret-1").unwrap();
        respond(out, 200, "", &keys.xml());
    });
    let variables = [
        ("AWS_WEB_IDENTITY_TOKEN_FILE", file.to_str().unwrap()),
        ("AWS_ROLE_ARN", ROLE),
        ("AWS_ENDPOINT_URL_STS", &sts.url()),
    ];
    issuer.assert_refreshes(&room, &variables);
    let requests = sts.requests();
    assert!(requests[0].body.contains("WebIdentityToken=jwt-s3cret-0"));
    assert!(requests.last().unwrap().body.ends_with("jwt-s3cret-1"));

    let refused = quick_job(&room)
        .envs(variables)
        .env("AWS_ROLE_ARN", "other")
        .run();
    assert!(
        !refused
            .refuses(77, "trust policy")
            .stderr
            .contains("s3cret")
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_containers_keys_are_refreshed() {
    let room = Room::new(Kind::S3);
    let issuer = Issuer::new(&room);
    let keys = issuer.clone();
    let agent = Scripted::new(move |Request { head, .. }, out| {
        if head.starts_with("GET /v1/s3cret?a=b ") && head.contains("authorization: pod-s3cret") {
            respond(out, 200, "", &keys.json());
        } else {
            respond(out, 401, "", head);
        }
    });
    room.write("token", "pod-s3cret");
    let url = agent.url() + "/v1/s3cret?a=b";
    let variables = [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", url.as_str()),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token"),
    ];
    issuer.assert_refreshes(&room, &variables);
    let refused = quick_job(&room).envs([variables[0]]).run();
    assert!(!refused.refuses(77, "401").stderr.contains("s3cret"));
}

fn instance_service(issuer: &Issuer, is_down: Arc<AtomicBool>) -> Scripted {
    let keys = issuer.clone();
    Scripted::new(move |Request { head, .. }, out| {
        let has_session = head.contains("x-aws-ec2-metadata-token: session\r\n");
        let path = head.strip_prefix("GET /latest/meta-data/iam/security-credentials/");
        match path.and_then(|path| path.split(' ').next()) {
            _ if is_down.load(Ordering::Relaxed) => respond(out, 500, "", ""),
            None if head.starts_with("PUT /latest/api/token ") => {
                respond(out, 200, SESSION_TTL, "session")
            }
            Some("") if has_session => respond(out, 200, "", "jobs"),
            Some("jobs") if has_session => respond(out, 200, "", &keys.json()),
            _ => respond(out, 401, "", ""),
        }
    })
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn an_instances_keys_are_refreshed_unless_that_is_switched_off() {
    let room = Room::new(Kind::S3);
    let issuer = Issuer::new(&room);
    let service = instance_service(&issuer, Arc::default());
    let address = ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &service.url()[..]);
    quick_job(&room).envs([address]).run().exits(77);
    assert!(service.requests().is_empty());
    issuer.assert_refreshes(&room, &[address, ("AWS_EC2_METADATA_DISABLED", "false")]);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn keys_that_still_work_outlast_a_failed_refresh() {
    let room = Room::new(Kind::S3);
    let issuer = Issuer {
        lifetime: Duration::from_secs(64),
        ..Issuer::new(&room)
    };
    let is_down = Arc::<AtomicBool>::default();
    let service = instance_service(&issuer, is_down.clone());
    let mut command = job(&room, room.server.port, "work");
    command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", service.url());
    let mut leader = room.lead(command.env("AWS_EC2_METADATA_DISABLED", "false"));
    is_down.store(true, Ordering::Relaxed);
    let before = service.requests().len();
    until("a refresh has failed", || service.requests().len() > before);
    room.assert_survives(&mut leader, Kind::S3.ttl());
    assert!(service.requests().len() <= before + 2, "each renewal asks");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_passing_failure_of_sts_or_the_instance_service_is_retried() {
    let room = Room::new(Kind::S3);
    let (keys, has_failed) = (Issuer::new(&room), AtomicBool::default());
    let sts = Scripted::new(
        move |_, out| match has_failed.swap(true, Ordering::Relaxed) {
            false => respond(out, 400, "", "<E><Code>InvalidIdentityToken</Code></E>"),
            true => respond(out, 200, "", &keys.xml()),
        },
    );
    room.write("jwt", "jwt");
    let mut command = quick_job(&room);
    command.envs([
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "jwt"),
        ("AWS_ROLE_ARN", ROLE),
    ]);
    command
        .env("AWS_ENDPOINT_URL_STS", sts.url())
        .run()
        .exits(0);

    let is_down = Arc::new(AtomicBool::new(true));
    let service = instance_service(&Issuer::new(&room), is_down.clone());
    let mut command = quick_job(&room);
    command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", service.url());
    let waiting = command.env("AWS_EC2_METADATA_DISABLED", "false").start();
    until("it has asked twice", || service.requests().len() >= 2);
    is_down.store(false, Ordering::Relaxed);
    waiting.end().exits(0);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_credential_process_runs_again_beside_the_job_and_can_be_a_roles_source() {
    let room = Room::new(Kind::S3);
    let keys = Issuer::new(&room);
    let issuer = keys.clone();
    let vault = Scripted::new(move |_, out| {
        respond(
            out,
            200,
            "",
            &keys.json().replace("\"Token", "\"SessionToken"),
        );
    });
    room.write(
        "own",
        &json!({"AccessKeyId": S3_KEY_ID, "SecretAccessKey": S3_SECRET}).to_string(),
    );
    let config = format!(
        "[default]\ncredential_process = curl -s --noproxy '*' {}\n\
         [profile own]\ncredential_process = cat - own\n\
         [profile role]\nrole_arn = {ROLE}\nsource_profile = own\n\
         [profile locked]\ncredential_process = echo s3cret && echo vault is locked >&2\n",
        vault.url()
    );
    write_profiles(&room, &config, "");
    issuer.assert_refreshes(&room, &[]);
    let with = |name| quick_job(&room).env("AWS_PROFILE", name).run();
    with("role").exits(0).silently();
    assert!(
        !with("locked")
            .refuses(77, "vault is locked")
            .stderr
            .contains("s3cret")
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn an_sso_login_and_a_services_section_are_used() {
    let room = Room::new(Kind::S3);
    let [id, secret, session] = temporary_keys(room.server.port);
    let portal = Scripted::new(move |Request { head, .. }, out| {
        let keys = json!({"roleCredentials": {
            "accessKeyId": id, "secretAccessKey": secret, "sessionToken": session,
            "expiration": 4_000_000_000_000_u64,
        }});
        match head.contains("x-amz-sso_bearer_token: login") {
            true => respond(out, 200, "", &keys.to_string()),
            false => respond(out, 401, "", "{}"),
        }
    });
    let config = format!(
        "[default]\nsso_session = corp\nsso_account_id = 1\nsso_role_name = jobs\nservices = own\n\
         [sso-session corp]\nsso_region = us-east-1\nsso_start_url = http://127.0.0.1:1\n\
         [services own]\ns3 =\n  endpoint_url = http://127.0.0.1:{}\n",
        room.server.port
    );
    write_profiles(&room, &config, "");
    let run = || {
        let mut command = quick_job(&room);
        command
            .env_remove("AWS_ENDPOINT_URL")
            .env("AWS_ENDPOINT_URL_SSO", portal.url());
        command.run()
    };
    run().refuses(77, "SSO");
    // The file's name is the SHA-1 of the session's.
    let name = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, b"corp");
    let path = format!(
        ".aws/sso/cache/{}.json",
        lead_exec::core::text::hex(name.as_ref())
    );
    fs::create_dir_all(room.path(".aws/sso/cache")).unwrap();
    let log_in = |token| json!({"accessToken": token, "expiresAt": "2100-01-01T00:00:00Z"});
    room.write(&path, &log_in("revoked").to_string());
    run().refuses(77, "aws sso login");
    room.write(&path, &log_in("login").to_string());
    run().exits(0).silently();
}
