//! A model's command streams, one line for each operation.

use std::iter;

use crate::model::Model;
use crate::operations::Layers;

/// `layers` must be bound to the model's parts.
pub fn listing<'a>(model: &'a Model, layers: &'a Layers, with_registers: bool) -> impl Iterator<Item = String> + 'a {
    model.parts.iter().enumerate().flat_map(move |(index, part)| {
        let heading = format!("# {}, {} bytes of commands\n", part.variant, part.stream.len());
        let layers = layers.of_part(index);
        let lines = npu_model::disassemble(part.variant, &part.stream).filter_map(move |line| match line {
            Ok(line) if line.sets_register => {
                with_registers.then(|| format!("{:#08x}    {:<20} {}\n", line.offset, line.name, line.operands))
            }
            Ok(line) => {
                let layer = layers.at(line.offset).map(|layer| format!("  # {layer}")).unwrap_or_default();
                Some(format!("{:#08x}  {:<12} {}{layer}\n", line.offset, line.name, line.operands))
            }
            Err(fault) => {
                Some(format!("{:#08x}  {:<12} invalid: {}\n", fault.offset, fault.command.unwrap_or("?"), fault.cause))
            }
        });
        iter::once(heading).chain(lines)
    })
}
