//! Answers that no real server gives. The client meets real ones in `tests/cluster/`.

use std::io::{Read, Write};
use std::net::TcpListener;

use super::rpc::{Connection, Packed, User};
use super::*;
use crate::host::net;

type Script = fn(u32) -> Option<Vec<u32>>;

const LAST: u32 = 1 << 31;
const DEADLINES: Deadlines =
    Deadlines { connect: Duration::from_secs(5), call: Duration::from_millis(500) };

/// Makes one call. The server answers with the words that `reply` makes of the call's id, or says nothing.
fn call(reply: Script) -> Result<Vec<u8>, String> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = std::thread::spawn(move || {
        let ((mut stream, _), mut request) = (listener.accept().unwrap(), [0; 512]);
        assert!(stream.read(&mut request).unwrap() >= 8);
        match reply(u32::from_be_bytes(request[4..8].try_into().unwrap())) {
            Some(words) => stream
                .write_all(&words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>())
                .unwrap(),
            None => drop(stream.read(&mut request)),
        }
    });
    let mut connection =
        Connection::open(net::resolve("127.0.0.1", None).unwrap()[0], port, DEADLINES).unwrap();
    let result = connection
        .call((1, 1, 1), User::own(), &Packed(Vec::new()))
        .map_err(|error| error.to_string());
    drop(connection);
    server.join().unwrap();
    result?.bytes().map_err(|error| error.to_string())
}

#[test]
fn a_reply_in_fragments_is_put_together() {
    assert_eq!(
        call(|id| Some(vec![12, id, 1, 0, LAST + 20, 0, 0, 0, 2, 0x6869_0000])).unwrap(),
        b"hi"
    );
}

#[test]
fn a_silent_closed_or_lying_server_is_an_error_and_not_a_hang_or_an_allocation() {
    assert!(call(|_| None).unwrap_err().contains("no answer within"));
    assert!(call(|_| Some(vec![])).is_err());
    assert!(call(|id| Some(vec![LAST + 32, id, 1])).is_err());
    let lies: [Script; 3] = [
        |_| Some(vec![u32::MAX]),
        |id| Some(vec![LAST + 20, id, 1, 0, 0, u32::MAX]),
        |id| Some(vec![LAST + 28, id, 1, 0, 0, 0, 0, u32::MAX]),
    ];
    for lie in lies {
        assert_eq!(call(lie).unwrap_err(), "the server's answer is not NFS");
    }
}

#[test]
fn a_class_cannot_make_the_agent_dial_a_denied_address_by_any_name() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let options = [format!("port={0},mountport={0}", listener.local_addr().unwrap().port())];
    let open = |server, filter| {
        let files = NfsFiles {
            deadlines: DEADLINES,
            ..NfsFiles::new(Export::new(server, "/a", &options).unwrap(), Some(filter))
        };
        files.open_root(false).err().unwrap().to_string()
    };
    for server in ["127.0.0.1", "::ffff:127.0.0.1", "localhost"] {
        assert!(
            open(server, DialFilter::default()).contains("add it to allow under [dial]"),
            "{server}"
        );
    }
    assert!(listener.accept().is_err(), "it was dialled");
    open(
        "127.0.0.1",
        DialFilter { allow: vec!["127.0.0.1/32".parse().unwrap()], ..DialFilter::default() },
    );
    assert!(listener.accept().is_ok());
}
