//! Who this session is, as resource attributes.

use opentelemetry_sdk::resource::{EnvResourceDetector, ResourceDetector};
use serde_json::{Map, Value};

use crate::{Launch, platform};

pub fn describe(launch: &Launch, host_pid: Option<u32>) -> Map<String, Value> {
    let configured: Map<_, _> = EnvResourceDetector::new()
        .detect()
        .iter()
        .map(|(key, value)| (key.to_string(), value.to_string().into()))
        .collect();
    let host_name = nix::unistd::gethostname().ok().map(|name| name.to_string_lossy().into_owned());
    // Whoever names the machine means that name to identify it.
    let host_id = platform::machine_id().filter(|_| !configured.contains_key("host.name"));
    let os = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
    let detected = [
        ("host.name", host_name.map(Value::from)),
        ("host.id", host_id.map(Value::from)),
        ("os.type", Some(os.into())),
        ("coroner.host.pid", host_pid.map(Value::from)),
    ];
    // These outrank the environment, which may come from another witness further out.
    let own = [
        ("service.name", &launch.options.service),
        ("service.instance.id", &launch.instance_id),
        ("coroner.instance.id", &launch.instance_id),
    ];

    let mut resource: Map<_, _> =
        detected.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
    resource.extend(configured);
    resource.extend(own.map(|(key, value)| (key.to_owned(), value.as_str().into())));
    resource
}
