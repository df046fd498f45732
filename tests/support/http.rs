//! A plain HTTP client, and a scripted server for the faults that no real one produces.

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

/// The status and JSON body, or `None` if nothing answers.
pub fn call(port: u16, method_and_path: &str, body: &Value) -> Option<(u16, Value)> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.set_read_timeout(Some(super::TIMEOUT)).ok()?;
    let body = if body.is_null() {
        String::new()
    } else {
        body.to_string()
    };
    let login = if method_and_path.contains("/d1/") {
        "Authorization: Bearer t\r\n"
    } else {
        ""
    };
    let head = format!(
        "{method_and_path} HTTP/1.0\r\nHost: localhost\r\nConnection: close\r\n{login}Content-Type: application/json\r\nContent-Length: {}",
        body.len()
    );
    stream
        .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
        .ok()?;
    // workerd keeps the connection open, so the reply is over when its JSON is whole.
    let (mut reply, mut bytes) = (String::new(), [0; 65536]);
    loop {
        let length = stream.read(&mut bytes).ok()?;
        reply.push_str(&String::from_utf8_lossy(&bytes[..length]));
        let json = reply.find('{').and_then(|start| {
            serde_json::Deserializer::from_str(&reply[start..])
                .into_iter()
                .next()?
                .ok()
        });
        if json.is_some() || length == 0 {
            return Some((
                reply.split(' ').nth(1)?.parse().ok()?,
                json.unwrap_or_default(),
            ));
        }
    }
}

#[derive(Clone)]
pub struct Request {
    pub head: String,
    pub body: String,
}

pub struct Scripted {
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

pub fn respond(out: &mut dyn Write, status: u16, headers: &str, body: &str) {
    let reply = format!(
        "HTTP/1.1 {status} X\r\nConnection: close\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let _ = out.write_all(reply.as_bytes());
}

impl Scripted {
    pub fn new(script: impl Fn(&Request, &mut dyn Write) + Send + Sync + 'static) -> Self {
        Self::serve(None, script)
    }

    pub fn always(status: u16, headers: &str, body: &str) -> Self {
        let (headers, body) = (headers.to_owned(), body.to_owned());
        Self::new(move |_, out| respond(out, status, &headers, &body))
    }

    /// A proxy that ends TLS in front of the server on `target`, and wants this `Authorization`.
    pub fn tls_proxy(tls: ServerConfig, authorization: &'static str, target: u16) -> Self {
        Self::serve(Some(tls.into()), move |request, out| {
            if !request.head.contains(authorization) {
                return respond(out, 401, "", "<html>Unauthorized</html>");
            }
            let (status, body) = request.forward(target);
            respond(out, status, "", &body.to_string());
        })
    }

    fn serve(
        tls: Option<Arc<ServerConfig>>,
        script: impl Fn(&Request, &mut dyn Write) + Send + Sync + 'static,
    ) -> Self {
        let (listener, port) = super::listen();
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let log = requests.clone();
        let answer = Arc::new(move |stream: &mut dyn Stream| {
            if let Some(request) = read_request(stream) {
                log.lock().unwrap().push(request.clone());
                script(&request, stream);
            }
        });
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (answer, tls) = (answer.clone(), tls.clone());
                std::thread::spawn(move || match tls {
                    Some(tls) => answer(&mut StreamOwned::new(
                        ServerConnection::new(tls).unwrap(),
                        stream,
                    )),
                    None => answer(&mut stream),
                });
            }
        });
        Self { port, requests }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Request {
    pub fn forward(&self, port: u16) -> (u16, Value) {
        let method_and_path = self.head.split(" HTTP/").next().unwrap();
        call(
            port,
            method_and_path,
            &serde_json::from_str(&self.body).unwrap_or_default(),
        )
        .unwrap_or((502, Value::Null))
    }
}

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

fn read_request(stream: &mut dyn Stream) -> Option<Request> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        reader
            .read_line(&mut head)
            .ok()
            .filter(|length| *length > 0)?;
    }
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    reader
        .take(length.unwrap_or(0))
        .read_to_string(&mut body)
        .ok()?;
    Some(Request { head, body })
}
