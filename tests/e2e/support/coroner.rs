//! A real `coroner` process on ports of its own.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);
const BETWEEN_LOOKS: Duration = Duration::from_millis(150);

pub struct Coroner {
    process: Child,
    pub output: BufReader<ChildStdout>,
    pub folder: Arc<TempDir>,
    pub grpc: String,
    pub http: String,
    pub ui: String,
    pub token: Option<String>,
}

pub struct Reply {
    pub status: u16,
    pub media_type: String,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn of(response: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Self {
        let mut response = response.unwrap();
        let media_type = response.body().mime_type().unwrap_or_default().to_owned();
        Self {
            status: response.status().as_u16(),
            media_type,
            body: response.body_mut().with_config().limit(1 << 30).read_to_vec().unwrap(),
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub fn agent() -> ureq::Agent {
    ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .build()
        .into()
}

pub fn command(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_coroner"));
    command
        .arg(subcommand)
        .args(["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--ui", "127.0.0.1:0"]);
    command
}

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(BETWEEN_LOOKS);
    }
}

/// Whether any file under a folder holds the text.
pub fn holds(path: &Path, text: &str) -> bool {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), text)),
        Err(_) => std::fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text)),
    }
}

impl Coroner {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with_error_text() -> Self {
        Self::start_with_env(&[("CORONER_PRIVACY__ERROR_TEXT", "true")])
    }

    pub fn start_with(options: &[&str]) -> Self {
        Self::start_in(Arc::new(TempDir::new().unwrap()), options)
    }

    pub fn start_in(folder: Arc<TempDir>, options: &[&str]) -> Self {
        Self::run(
            command("serve")
                .arg("--data")
                .arg(folder.path().join("data"))
                .args(options),
            folder.clone(),
        )
    }

    /// With settings from the environment, such as `CORONER_LIMITS__TOOLS`.
    pub fn start_with_env(variables: &[(&str, &str)]) -> Self {
        Self::start_in_with_env(Arc::new(TempDir::new().unwrap()), variables)
    }

    /// It logs to a file in the folder.
    pub fn start_in_with_env(folder: Arc<TempDir>, variables: &[(&str, &str)]) -> Self {
        let log = std::fs::File::create(folder.path().join("log")).unwrap();
        let mut serve = command("serve");
        serve
            .arg("--data")
            .arg(folder.path().join("data"))
            .envs(variables.iter().copied())
            .stderr(log);
        Self::run(&mut serve, folder)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Through the API, with the folder's credential.
    pub fn request_deletion(&self, query: &str) -> Reply {
        let credential = std::fs::read_to_string(self.data().join("credential")).unwrap();
        let request = agent()
            .post(format!("{}/api/v1/delete?{query}", self.ui))
            .header("authorization", format!("Bearer {}", credential.trim()));
        Reply::of(request.send_empty())
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn run(command: &mut Command, folder: Arc<TempDir>) -> Self {
        let token = command
            .get_envs()
            .find(|(name, _)| *name == "CORONER_TOKEN")
            .and_then(|(_, token)| Some(token?.to_str()?.to_owned()));
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(process.stdout.take().unwrap());
        let mut address = || {
            (&mut output)
                .lines()
                .next()
                .expect("coroner starts")
                .unwrap()
                .rsplit(' ')
                .next()
                .unwrap()
                .to_owned()
        };
        Self {
            grpc: address(),
            http: address(),
            ui: address(),
            token,
            process,
            output,
            folder,
        }
    }

    pub fn stop(mut self, signal: Signal) -> Arc<TempDir> {
        kill(Pid::from_raw(self.process.id() as i32), signal).unwrap();
        assert_eq!(self.process.wait().unwrap().success(), signal != Signal::SIGKILL);
        self.folder.clone()
    }

    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: impl ureq::AsSendBody) -> Reply {
        let request = headers.iter().fold(
            agent().post(format!("{}{path}", self.http)),
            |request, (name, value)| request.header(*name, *value),
        );
        Reply::of(request.send(body))
    }

    pub fn fetch(&self, path: &str) -> Reply {
        let request = agent().get(format!("{}{path}", self.ui));
        Reply::of(
            self.token
                .iter()
                .fold(request, |request, token| {
                    request.header("authorization", format!("Bearer {token}"))
                })
                .call(),
        )
    }

    /// Once everything acknowledged has been judged.
    pub fn get(&self, route: &str) -> Value {
        let began = Instant::now();
        loop {
            let status = self.fetch("/api/v1/status").json();
            if status["pending"] == 0 {
                break;
            }
            assert!(began.elapsed() < PATIENCE, "waited in vain for the judge: {status}");
            std::thread::sleep(BETWEEN_LOOKS);
        }
        let reply = self.fetch(&format!("/api/v1/{route}"));
        assert_eq!(reply.status, 200, "{route}");
        reply.json()
    }

    pub fn items(&self, route: &str) -> Vec<Value> {
        serde_json::from_value(self.get(route)["items"].take()).unwrap()
    }

    /// All pages, oldest first.
    pub fn sessions(&self, query: &str) -> Vec<Value> {
        let mut sessions = Vec::new();
        let mut cursor = String::new();
        loop {
            let mut page = self.get(&format!("sessions?limit=1000&cursor={cursor}&{query}"));
            sessions.append(page["items"].as_array_mut().unwrap());
            let Some(next) = page["next"].as_str() else { break };
            cursor = next.to_owned();
        }
        sessions.reverse();
        sessions
    }

    pub fn detail(&self, session: &Value) -> Value {
        self.get(&format!("sessions/{}", session["id"].as_str().unwrap()))
    }

    /// Waits for that many sessions to have ended, and gives them in full.
    pub fn ended(&self, count: usize) -> Vec<Value> {
        let sessions = eventually("the endings", || {
            Some(self.sessions("state=ended")).filter(|sessions| sessions.len() >= count)
        });
        sessions.iter().map(|session| self.detail(session)).collect()
    }
}

impl Drop for Coroner {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
