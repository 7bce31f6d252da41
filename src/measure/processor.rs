//! What decides the cost of a branch on this machine.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// The fields of `/proc/cpuinfo` that tell one design from another, on x86-64 and on AArch64.
const MODEL_FIELDS: [(&str, &str); 9] = [
    ("vendor_id", "vendor"),
    ("cpu family", "family"),
    ("model", "model"),
    ("stepping", "stepping"),
    ("microcode", "microcode"),
    ("CPU implementer", "implementer"),
    ("CPU part", "part"),
    ("CPU variant", "variant"),
    ("CPU revision", "revision"),
];

/// The vulnerabilities whose mitigations change how indirect branches and returns are predicted.
const BRANCH_VULNERABILITIES: [&str; 5] = [
    "spectre_v2",
    "retbleed",
    "spec_rstack_overflow",
    "indirect_target_selection",
    "vmscape",
];

/// Whether this process may speculate on indirect branches, in `/proc/self/status`.
const PROCESS_SETTING: &str = "SpeculationIndirectBranch";

/// The processor's design, and how Linux restrains its branch prediction. Machines that share a
/// brand name may differ in both. What the system does not tell is empty.
///
/// ```
/// println!("{}", dispatch_lab::measure::ProcessorFacts::current().model);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessorFacts {
    /// Such as `vendor AuthenticAMD, family 26, model 2, stepping 1`, for each kind of core.
    #[serde(rename = "processor_model")]
    pub model: String,
    /// Linux's words on each branch vulnerability that the processor has, and on this process.
    pub branch_mitigations: BTreeMap<String, String>,
}

impl ProcessorFacts {
    /// This machine's.
    pub fn current() -> Self {
        Self::under(Path::new("/"))
    }

    fn under(root: &Path) -> Self {
        let read = |file: &str| fs::read_to_string(root.join(file)).unwrap_or_default();
        let describe = |core: &str| {
            let known = (MODEL_FIELDS.iter())
                .filter_map(|(key, label)| Some(format!("{label} {}", field(core, key)?)));
            Some(Vec::from_iter(known).join(", ")).filter(|model| !model.is_empty())
        };
        let models =
            super::lists::distinct(read("proc/cpuinfo").split("\n\n").filter_map(describe));
        let vulnerabilities = BRANCH_VULNERABILITIES.map(|name| {
            let state = read(&format!("sys/devices/system/cpu/vulnerabilities/{name}"));
            (name, state)
        });
        let status = read("proc/self/status");
        let own = field(&status, PROCESS_SETTING).map(|state| (PROCESS_SETTING, state.to_owned()));
        Self {
            model: models.join("; "),
            branch_mitigations: (vulnerabilities.into_iter().chain(own))
                .map(|(name, state)| (name.to_owned(), state.trim().to_owned()))
                .filter(|(_, state)| !state.is_empty() && state != "Not affected")
                .collect(),
        }
    }
}

fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    Some(pairs.find(|(name, _)| name.trim() == key)?.1.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(files: &[(&str, &str)]) -> ProcessorFacts {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        ProcessorFacts::under(root.path())
    }

    #[test]
    fn an_x86_is_known_by_its_numbers_and_not_its_brand() {
        let core = "vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel name\t: AMD EPYC\nmodel\t\t: 17\n\n";
        let folder = "sys/devices/system/cpu/vulnerabilities";
        let processor = described(&[
            ("proc/cpuinfo", &core.repeat(2)),
            (
                "proc/self/status",
                "SpeculationIndirectBranch:\talways disabled\n",
            ),
            (&format!("{folder}/spectre_v2"), "Mitigation: Retpolines\n"),
            (&format!("{folder}/retbleed"), "Not affected\n"),
            (&format!("{folder}/meltdown"), "Mitigation: PTI\n"),
        ]);
        assert_eq!(processor.model, "vendor AuthenticAMD, family 25, model 17");
        assert_eq!(
            serde_json::json!(processor.branch_mitigations),
            serde_json::json!({
                "SpeculationIndirectBranch": "always disabled",
                "spectre_v2": "Mitigation: Retpolines",
            })
        );
    }

    #[test]
    fn each_kind_of_core_is_listed_and_a_silent_system_gives_nothing() {
        let cores = "CPU implementer\t: 0x41\nCPU part\t: 0xd05\n\nCPU implementer\t: 0x41\nCPU part\t: 0xd0b\n";
        assert_eq!(
            described(&[("proc/cpuinfo", cores)]).model,
            "implementer 0x41, part 0xd05; implementer 0x41, part 0xd0b"
        );
        assert_eq!(described(&[]), ProcessorFacts::default());
    }
}
