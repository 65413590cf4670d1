//! One process of the reference applications in `benches/fidelity/java`.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use crate::AnyError;

/// Something that a process has logged.
#[derive(Clone)]
pub struct Entry {
    pub at: SystemTime,
    pub event: String,
    pub detail: String,
}

/// Killed when it is dropped.
pub struct Application {
    child: Child,
    log: Arc<Mutex<Vec<Entry>>>,
}

impl Application {
    /// Its own messages go to `home/NAME.log`.
    pub fn launch(root: &Path, home: &Path, name: &str, role: &str, settings: &[String]) -> Result<Self, AnyError> {
        let built = root.join("benches/fidelity/java/target");
        let mut child = Command::new("java")
            .args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"])
            // Verifying classes and logging take processor time from the runs beside it.
            .args([
                "-XX:+UnlockDiagnosticVMOptions",
                "-XX:-BytecodeVerificationRemote",
                "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            ])
            .arg(format!("-Duser.home={}", home.display()))
            .args(["-cp", &format!("{0}/classes:{0}/dependency/*", built.display()), "queuelab.fidelity.Main", role])
            .args(settings)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(home.join(format!("{name}.log")))?)
            .spawn()?;
        let (output, log) = (child.stdout.take().expect("it is piped"), Arc::<Mutex<Vec<Entry>>>::default());
        let entries = BufReader::new(output).lines().map_while(Result::ok).filter_map(|line| entry(&line));
        let writer = log.clone();
        std::thread::spawn(move || entries.for_each(|entry| writer.lock().expect("nothing panics").push(entry)));
        Ok(Self { child, log })
    }

    pub fn log(&self) -> Vec<Entry> {
        self.log.lock().expect("nothing panics").clone()
    }

    /// Returns when it last logged that event.
    pub fn wait_for(&mut self, event: &str) -> Result<SystemTime, AnyError> {
        let deadline = Instant::now() + Duration::from_secs(600);
        loop {
            let has_ended = self.child.try_wait()?.is_some();
            std::thread::sleep(Duration::from_millis(100));
            match self.log().iter().rfind(|entry| entry.event == event) {
                Some(entry) => return Ok(entry.at),
                None if has_ended || Instant::now() > deadline => {
                    return Err(format!("it never logged `{event}`").into());
                }
                None => {}
            }
        }
    }

    /// One that has stopped hears nothing.
    pub fn tell(&mut self, command: &str) {
        let _ = self.child.stdin.as_mut().map(|input| input.write_all(format!("{command}\n").as_bytes()));
    }

    pub fn stop(&mut self) {
        self.child.stdin = None;
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        self.kill();
        let _ = self.child.wait();
    }
}

fn entry(line: &str) -> Option<Entry> {
    let mut words = line.splitn(3, ' ');
    let at = SystemTime::UNIX_EPOCH + Duration::from_micros(words.next()?.parse().ok()?);
    Some(Entry { at, event: words.next()?.into(), detail: words.next()?.into() })
}
