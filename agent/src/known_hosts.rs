//! `known_hosts`, with the meaning that `ssh` gives it.

use data_encoding::BASE64;
use drainpipe_shared::{
    discovery::Address,
    openssh::{self, glob_matches, list_matches, parse_key},
};
use ring::hmac;
use russh::keys::ssh_key::public::KeyData;

pub struct KnownHosts(Vec<Line>);

struct Line {
    revoked: bool,
    hosts: String,
    key: KeyData,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Trusted,
    Revoked,
    /// The host is there, with other keys.
    Changed,
    Unknown,
}

impl KnownHosts {
    /// Like `ssh`, passes over lines that it cannot read. `@cert-authority` lines vouch only for host
    /// certificates, which a relay does not have.
    pub fn parse(text: &str) -> Self {
        let line = |(_, text): (usize, &str)| {
            let mut words = text.split_whitespace().peekable();
            let marker = words.next_if(|word| word.starts_with('@'));
            let revoked = marker.is_some_and(|marker| marker.eq_ignore_ascii_case("@revoked"));
            let (hosts, key) = (words.next()?.to_owned(), parse_key(words.next()?, words.next()?).ok()?);
            (marker.is_none() || revoked).then_some(Line { revoked, hosts, key })
        };
        Self(openssh::entries(text).filter_map(line).collect())
    }

    pub fn verdict(&self, Address { host, port }: &Address, key: &KeyData) -> Verdict {
        let with_port = if *port == 22 { host.clone() } else { format!("[{host}]:{port}") };
        match (self.verdict_on(&with_port, key), self.verdict_on(host, key)) {
            (Verdict::Revoked, _) | (_, Verdict::Revoked) => Verdict::Revoked,
            // A line with no port may vouch for a key; one with another key is merely about the host's sshd.
            (Verdict::Unknown, Verdict::Trusted) => Verdict::Trusted,
            (verdict, _) => verdict,
        }
    }

    fn verdict_on(&self, name: &str, key: &KeyData) -> Verdict {
        let lines: Vec<&Line> = self.0.iter().filter(|line| names(&line.hosts, name)).collect();
        let has_key = |revoked| lines.iter().any(|line| line.revoked == revoked && line.key == *key);
        if has_key(true) {
            Verdict::Revoked
        } else if has_key(false) {
            Verdict::Trusted
        } else if lines.iter().any(|line| !line.revoked) {
            Verdict::Changed
        } else {
            Verdict::Unknown
        }
    }
}

fn names(hosts: &str, name: &str) -> bool {
    let Some((salt, hash)) = hosts.strip_prefix("|1|").and_then(|hashed| hashed.split_once('|')) else {
        return list_matches(hosts, |pattern| glob_matches(pattern, name));
    };
    let decoded = BASE64.decode(salt.as_bytes()).ok().zip(BASE64.decode(hash.as_bytes()).ok());
    decoded.is_some_and(|(salt, hash)| {
        hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt), name.as_bytes(), &hash)
            .is_ok()
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use russh::keys::{PrivateKey, PublicKey, ssh_key::private::Ed25519Keypair};

    use super::*;

    fn key(seed: u8) -> PublicKey {
        PrivateKey::from(Ed25519Keypair::from_seed(&[seed; 32])).public_key().clone()
    }

    /// `KEY` in the file stands for the key of the relay at ctrl.example:7422, and `OTHER` for another.
    fn verdict(file: &str) -> Verdict {
        let file =
            file.replace("KEY", &openssh::key_text(&key(1))).replace("OTHER", &openssh::key_text(&key(2)));
        KnownHosts::parse(&file).verdict(&"ctrl.example".parse().unwrap(), key(1).key_data())
    }

    #[test]
    fn lines_mean_what_they_mean_to_ssh() {
        for (file, expected) in [
            ("# relays\r\n\r\n  [CTRL.example]:7422,10.0.0.2\tKEY old\r\n", Verdict::Trusted),
            ("garbage\n[*.example]:7422 OTHER\n[ctrl.exampl?]:* KEY", Verdict::Trusted),
            ("ctrl.example KEY", Verdict::Trusted),
            ("ctrl.example OTHER", Verdict::Unknown),
            ("[ctrl.example]:22 KEY", Verdict::Unknown),
            ("[*]:7422,![ctrl.*]:7422 KEY", Verdict::Unknown),
            ("@cert-authority * KEY", Verdict::Unknown),
            ("[ctrl.example]:7422 OTHER\nctrl.example KEY", Verdict::Changed),
            ("[ctrl.example]:7422 KEY\n@revoked * KEY", Verdict::Revoked),
            ("[ctrl.example]:7422 KEY\n@revoked * OTHER", Verdict::Trusted),
        ] {
            assert_eq!(verdict(file), expected, "{file}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

        #[test]
        fn no_line_trusts_a_key_that_it_lacks_or_that_is_revoked(hosts in "[|1@*?!,=a \\[\\]é]{0,12}") {
            prop_assert_ne!(verdict(&format!("{hosts} OTHER")), Verdict::Trusted);
            prop_assert_eq!(verdict(&format!("{hosts} KEY\n@revoked * KEY")), Verdict::Revoked);
        }
    }
}
