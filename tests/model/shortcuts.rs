//! A traced run takes only the general paths, and an untraced one takes every shortcut.

use queuelab::scenario::ScenarioFile;
use queuelab::study::{Watch, simulate};
use rayon::prelude::*;

use crate::generator::generate;
use crate::properties::cases;
use crate::support::run_file;

#[test]
fn shortcuts_change_no_result_of_random_scenarios() {
    (0..2 * cases()).into_par_iter().for_each(|seed| {
        let text = generate(seed).text;
        let scenario = ScenarioFile::parse(&text).and_then(|file| file.scenario("base", &[])).unwrap();
        let quick = simulate(&scenario, Watch::default()).unwrap().results;
        let plain = run_file(&text, "base", "");
        for (path, figure) in &plain.results.0 {
            assert_eq!(quick.0[path].value.to_bits(), figure.value.to_bits(), "{path:?}\n{text}");
        }
    });
}
