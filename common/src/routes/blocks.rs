//! The route that reads blocks of the data file.

use super::{BINARY, amount, key_and_value};
use crate::handler::{Response, TEXT};
use crate::head::decimal;
use crate::io::Offsets;
use crate::limits;

pub(super) fn read(query: &str) -> Result<Response, Response> {
    let misshapen = || {
        Response::error(
            400,
            "/blocks takes size=S, and either at=A,B,... or count=N",
        )
    };
    let (mut size, mut offsets) = (None, None);
    for (name, text) in query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(key_and_value)
    {
        match name {
            "size" if size.is_none() => {
                size = Some(amount(name, text, limits::BLOCK_BYTES)? as usize)
            }
            "count" if offsets.is_none() => {
                offsets = Some(Offsets::Random(amount(name, text, limits::BLOCKS)? as usize));
            }
            "at" if offsets.is_none() => {
                // A client that builds the query from a list escapes its commas.
                let text = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
                let list: Option<_> = text.split(',').map(|one| decimal(one.as_bytes())).collect();
                offsets = Some(Offsets::At(list.ok_or_else(misshapen)?));
            }
            _ => return Err(misshapen()),
        }
    }
    let (size, offsets) = size.zip(offsets).ok_or_else(misshapen)?;
    Ok(Response::later(move |io| async move {
        let counted = matches!(offsets, Offsets::Random(_)).then(|| size * offsets.count());
        io.read_blocks(size, offsets)
            .await
            .map(|blocks| match counted {
                Some(bytes) => Response::new(TEXT, format!("{bytes}\n")),
                None => Response::new(BINARY, blocks),
            })
    }))
}
