//! `coroner demo`: the real server, fed a simulated fleet through its own receiver.

use std::time::SystemTime;

use anyhow::Result;
use coroner_collector::Settings;

use crate::serve::{Addresses, Server};

pub fn run(addresses: &Addresses) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("coroner-demo-").tempdir()?;
    let settings = Settings { data: folder.path().into(), ..Settings::default() };
    let server = Server::open(settings, addresses)?;
    let endpoint = format!("http://{}", server.http_address()?);
    std::thread::spawn(move || {
        let fleet = coroner_simulator::demo_fleet();
        match coroner_simulator::send(&fleet, &endpoint, SystemTime::now()) {
            Ok(()) => println!("Sent {} simulated sessions. Ctrl-C stops the demo and deletes them.", fleet.len()),
            Err(error) => eprintln!("coroner: the simulated fleet could not be sent: {error:#}"),
        }
    });
    server.run(true)
}
