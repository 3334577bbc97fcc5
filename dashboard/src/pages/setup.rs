//! Settings to paste, what the telemetry lacks, and what could not be used.

use std::net::SocketAddr;

use maud::{Markup, html};

use super::View;
use super::layout::table;
use crate::failure::Failure;
use crate::{Site, words};

pub fn page(view: &View) -> Result<Markup, Failure> {
    let gaps = view.data.coverage(view.filter)?.gaps;
    let rows = html! {
        @for gap in &gaps { tr { td.prose { (gap.change) } td.number { (words::count(gap.sessions)) } td.number { (words::count(gap.could_explain)) } } }
    };
    Ok(html! {
        @if !gaps.is_empty() {
            h2 { "What the telemetry lacks" }
            (table("What the telemetry lacks", &["Change", "#Sessions without it", "#Endings it could explain"], &rows))
        }
        (skipped(view))
        (settings(view.site))
    })
}

pub fn skipped(view: &View) -> Markup {
    let rows = html! {
        @for skip in &view.status.skipped {
            tr {
                td.prose { (skip.reason) }
                td { (words::or_dash(skip.service.as_ref())) }
                td { @if skip.refused { span.badge.death { "refused" } } @else { "counted as a sign of life" } }
                td.number { (words::count(skip.count)) }
            }
        }
    };
    html! {
        @if !view.status.skipped.is_empty() {
            h2 { "What could not be read as MCP" }
            (table("What could not be read as MCP", &["What arrived", "Service", "Outcome", "#Count"], &rows))
        }
    }
}

pub fn settings(site: &Site) -> Markup {
    let (http, grpc) = (url(site.http), url(site.grpc));
    let environment = format!(
        r#""env": {{
  "OTEL_SERVICE_NAME": "my-server",
  "OTEL_EXPORTER_OTLP_ENDPOINT": "{http}",
  "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
  "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS": "process,host,os",
  "OTEL_NODE_RESOURCE_DETECTORS": "env,host,os,process,serviceinstance"
}}"#
    );
    let witness = format!(
        r#""command": "coroner-witness",
"args": ["--service", "my-server", "--endpoint", "{http}",
         "--", "npx", "-y", "my-server"]"#
    );
    html! {
        h2 { "Connect a server" }
        p.lead { "Put one of these in the server's own entry in the host's configuration. Hosts do not pass their environment on." }
        div.cards {
            section.card.half {
                h3 { "Any stdio server, with no code change" }
                p { "The witness sees how the server really ends, SIGKILL included." }
                pre tabindex="0" { (witness) }
            }
            section.card.half {
                h3 { "A server that already exports OpenTelemetry" }
                p { "For gRPC, use " code { (grpc) } " and the protocol " code { "grpc" } "." }
                pre tabindex="0" { (environment) }
            }
        }
    }
}

fn url(address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("http://localhost:{}", address.port())
    } else {
        format!("http://{address}")
    }
}
