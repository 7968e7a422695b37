//! A store that stops answering one request.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

/// Runs a command against an empty bucket, which sends only so much of its first answer, and then nothing.
fn stalling_after(sent: usize) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut stalled = None;
        for mut client in listener.incoming().map(Result::unwrap) {
            let request =
                String::from_iter(BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
            let (status, body) =
                if request.contains("list-type") { (200, "<ListBucketResult></ListBucketResult>") } else { (404, "none") };
            let answer = format!("HTTP/1.1 {status} OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            let end = if stalled.is_none() { sent.min(answer.len() - 1) } else { answer.len() };
            client.write_all(&answer.as_bytes()[..end]).unwrap();
            stalled.get_or_insert(client);
        }
    });
    let settings = [("AWS_ALLOW_HTTP", "true"), ("AWS_ACCESS_KEY_ID", "dummy"), ("AWS_SECRET_ACCESS_KEY", "dummy")];
    let (mut command, began) = (Command::new(env!("CARGO_BIN_EXE_millpond")), std::time::Instant::now());
    command.env_clear().envs(settings).env("AWS_ENDPOINT_URL", endpoint).args([
        "--root",
        "s3://bucket/lake",
        "query",
        "SELECT 1",
    ]);
    let output = command.output().unwrap();
    assert!(output.status.success() && (20..120).contains(&began.elapsed().as_secs()), "{output:?}");
}

#[test]
fn a_request_that_stalls_before_or_during_its_answer_is_sent_again() {
    std::thread::scope(|scope| [0, usize::MAX].into_iter().for_each(|sent| drop(scope.spawn(move || stalling_after(sent)))));
}
