//! OTLP/gRPC. tonic does the framing and compression, and hands over each message undecoded.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use bytes::{Buf, BufMut, Bytes};
use tonic::codec::{Codec, CompressionEncoding, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::BoxFuture;
use tonic::server::{Grpc, UnaryService};
use tonic::{Code, Status};

use super::{Compression, Format, Intake, LARGEST_BODY, Refusal};
use crate::otlp::Signal;

pub async fn export(signal: Signal, State(intake): State<Arc<Intake>>, request: Request) -> Response {
    let mut server = Grpc::new(Undecoded)
        .accept_compressed(CompressionEncoding::Gzip)
        .accept_compressed(CompressionEncoding::Zstd)
        .max_decoding_message_size(LARGEST_BODY);
    let reached = Arc::new(AtomicBool::new(false));
    let response =
        server.unary(Export { signal, intake: Arc::clone(&intake), reached: Arc::clone(&reached) }, request).await;
    let Some(status) = Status::from_header_map(response.headers()).filter(|_| !reached.load(Ordering::Relaxed)) else {
        return response.into_response();
    };
    // tonic refused the message itself. Its code for a large one is one that exporters retry.
    let refusal = match status.code() {
        Code::OutOfRange | Code::ResourceExhausted => Refusal::TooLarge,
        Code::Unimplemented => Refusal::Compression,
        _ => Refusal::Unreadable(status.message().to_owned()),
    };
    refuse(&intake, &refusal).await.into_http()
}

async fn refuse(intake: &Intake, refusal: &Refusal) -> Status {
    intake.count(refusal).await;
    Status::new(refusal.codes().1, refusal.to_string())
}

struct Export {
    signal: Signal,
    intake: Arc<Intake>,
    reached: Arc<AtomicBool>,
}

impl UnaryService<Bytes> for Export {
    type Response = Vec<u8>;
    type Future = BoxFuture<tonic::Response<Vec<u8>>, Status>;

    fn call(&mut self, request: tonic::Request<Bytes>) -> Self::Future {
        self.reached.store(true, Ordering::Relaxed);
        let (signal, intake) = (self.signal, Arc::clone(&self.intake));
        Box::pin(async move {
            match intake.accept(signal, Format::Protobuf, Compression::None, request.into_inner()).await {
                Ok(accepted) => Ok(tonic::Response::new(accepted.encode(Format::Protobuf))),
                Err(refusal) => Err(refuse(&intake, &refusal).await),
            }
        })
    }
}

struct Undecoded;

impl Codec for Undecoded {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Undecoded {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
