//! A file's extended attributes, and among them its ACLs.

use std::io;
use std::path::Path;

use rustix::fs::{lgetxattr, llistxattr, llistxattr_query};
use rustix::io::Errno;
use serde_json::Value;

use super::escaped;
use crate::redact::Redactor;

/// The most that Linux keeps in a list of names, and in one value.
const LARGEST: usize = 64 << 10;

/// The overlays of a node's root keep their own books in these.
const OVERLAY: [&[u8]; 2] = [b"trusted.overlay.", b"user.overlay."];

/// Adds `xattrs`, `acl` and `default_acl` to a file's description, if it has them.
pub fn add(body: &mut Value, path: &Path, redactor: &Redactor) -> io::Result<()> {
    if matches!(llistxattr_query(path), Ok(0) | Err(Errno::NOTSUP)) {
        return Ok(());
    }
    let (mut names, mut value) = (vec![0; LARGEST], vec![0; LARGEST]);
    let length = llistxattr(path, &mut names[..])?;
    let is_own = |name: &&[u8]| !name.is_empty() && !OVERLAY.iter().any(|it| name.starts_with(it));
    for name in names[..length].split(|byte| *byte == 0).filter(is_own) {
        let length = match lgetxattr(path, name, &mut value[..]) {
            Err(Errno::NODATA) => continue,
            read => read?,
        };
        match name {
            b"system.posix_acl_access" => body["acl"] = acl(&value[..length]).into(),
            b"system.posix_acl_default" => body["default_acl"] = acl(&value[..length]).into(),
            _ => {
                // Its name may be what shows a value to be a secret.
                let pair = escaped(&redactor.bytes(&[name, b"=", &value[..length]].concat()));
                let (name, value) = pair.split_once('=').unwrap_or((&pair, ""));
                body["xattrs"][name] = value.into();
            }
        }
    }
    Ok(())
}

/// In the short form of acl(5). The kernel's form is in linux/posix_acl_xattr.h: a version of four
/// bytes, then a tag, the rights and an ID for each entry, little-endian.
fn acl(bytes: &[u8]) -> String {
    let entry = |&[tag, _, rights, _, id @ ..]: &[u8; 8]| {
        let id = u32::from_le_bytes(id);
        let who = match tag {
            0x01 => "user:".to_owned(),
            0x02 => format!("user:{id}"),
            0x04 => "group:".to_owned(),
            0x08 => format!("group:{id}"),
            0x10 => "mask:".to_owned(),
            _ => "other:".to_owned(),
        };
        let letters = [(4, 'r'), (2, 'w'), (1, 'x')]
            .map(|(bit, letter)| if rights & bit == 0 { '-' } else { letter });
        format!("{who}:{}", String::from_iter(letters))
    };
    bytes.get(4..).unwrap_or_default().as_chunks().0.iter().map(entry).collect::<Vec<_>>().join(",")
}
