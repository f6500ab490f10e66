//! Why a claim has no volume, as far as the objects themselves can tell.

use super::bind::obstacle;
use crate::model::{BindingMode, Claim, Class, Provisioners, Volume, spelling_advice};

/// `named` is the volume that the claim names. `None` means that it is holdall's turn.
pub fn reason(
    claim: &Claim,
    classes: &[Class],
    named: Option<&Volume>,
    provisioners: &Provisioners,
) -> Option<String> {
    if claim.meta.is_terminating() {
        return Some("it is being deleted".to_owned());
    }
    if let Some(name) = &claim.volume_name {
        let why = named
            .map_or_else(|| Some("does not exist".to_owned()), |volume| obstacle(claim, volume));
        return Some(format!("its volume {name} {}", why.as_deref().unwrap_or("is not bound yet")));
    }
    let (name, names) =
        (claim.class(), classes.iter().map(|class| class.meta.name.as_str()).collect::<Vec<_>>());
    match classes.iter().find(|class| class.meta.name == name) {
        None if name.is_empty() => Some(format!(
            "no existing volume fits it, and it has no class; for storageClassName, {}",
            spelling_advice("", &names)
        )),
        None => {
            Some(format!("there is no class named {name:?}; {}", spelling_advice(name, &names)))
        }
        Some(class) if !provisioners.serves(&class.provisioner) => Some(format!(
            "no existing volume fits it, and class {name} is for provisioner {}",
            class.provisioner
        )),
        Some(class)
            if class.binding_mode == BindingMode::WaitForFirstConsumer
                && claim.selected_node().is_none() =>
        {
            Some("it has no consumer yet".to_owned())
        }
        Some(_) => None,
    }
}
