//! Ends a statement that nobody waits for any more. Behind a lock, such statements would use up the
//! server's connections, and win leases long after their candidates had gone.

use super::encryption::Handshaker;
use super::server::Tuning;
use crate::net::socket::{Address, Transport};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::future::Ready;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::Client;
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

/// A request to cancel is lost if it overtakes its statement, so it is repeated.
const AGAIN: Duration = Duration::from_millis(200);

/// How the server was reached.
#[derive(Clone)]
pub struct Origin {
    pub address: Address,
    pub tuning: Tuning,
    pub handshaker: Handshaker,
}

/// Returns when the statement has ended, or the server cannot be asked.
pub async fn cancel(client: Arc<Client>, origin: Origin) {
    let mut ended = pin!(client.check_connection());
    while let Ok(stream) = origin.address.dial(|tcp| origin.tuning.apply(tcp)).await {
        let token = client.cancel_token();
        let tls = Lingering(origin.handshaker.clone());
        let sent = token.cancel_query_raw(Lingering(stream), tls);
        if sent.boxed().await.is_err() || tokio::time::timeout(AGAIN, &mut ended).await.is_ok() {
            return;
        }
    }
}

/// The process id that the server gave at the login. tokio-postgres shows it only in a request to
/// cancel, which ends with the id and a secret, so one is written into memory.
pub async fn process_id(client: &Client) -> Option<i32> {
    let mut request = vec![];
    let server_that_offers_tls = tokio::io::join(&b"S"[..], &mut request);
    let token = client.cancel_token();
    let written = token.cancel_query_raw(server_that_offers_tls, Cleartext);
    written.await.ok()?;
    let id = request.last_chunk::<8>()?.first_chunk()?;
    Some(i32::from_be_bytes(*id))
}

struct Cleartext;

impl<S: Transport> TlsConnect<S> for Cleartext {
    type Stream = Lingering<S>;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Stream>>;

    fn connect(self, stream: S) -> Self::Future {
        std::future::ready(Ok(Lingering(stream)))
    }
}

/// A stream that lets the server hang up first, as libpq's does. tokio-postgres hangs up at once,
/// and then PgBouncer loses the request, or in version 1.18 crashes.
struct Lingering<T>(T);

impl<S: Transport + 'static> TlsConnect<S> for Lingering<Handshaker> {
    type Stream = Lingering<<Handshaker as TlsConnect<S>>::Stream>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Stream>>;

    fn connect(self, stream: S) -> Self::Future {
        Box::pin(async { self.0.connect(stream).await.map(Lingering) })
    }
}

impl<S: Transport> TlsStream for Lingering<S> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

impl<S: Transport> AsyncRead for Lingering<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<S: Transport> AsyncWrite for Lingering<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // The server sends nothing, so this returns when it has gone, politely or not.
        let _ = ready!(self.poll_read(context, &mut ReadBuf::new(&mut [0])));
        Poll::Ready(Ok(()))
    }
}
