//! Any text around a key that has a limit: the parser must not panic, and must not lose the limit.
#![no_main]

use drainpipe_relay::AuthorizedKeys;

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIIqI4910CfGV/VLbLTy6XXLKZwm/HZQSG/N0iAG0D29c";

libfuzzer_sys::fuzz_target!(|text: &str| {
    if text.contains(&KEY[12..]) {
        return;
    }
    let keys = AuthorizedKeys::parse(&format!("{text},nodes=\"web\" {KEY}"));
    let admitted = keys.admit(&KEY.parse().unwrap(), [192, 0, 2, 1].into(), Default::default());
    assert!(!admitted.is_ok_and(|operator| operator.is_unlimited()));
});
