//! Trains on texts in memory, with no folder, and scores new ones from several threads.

use std::ops::ControlFlow;

use bigram::{Checkpoint, Settings, Source, Trainer};

fn main() -> bigram::Result<()> {
    let places = Source::documents(include_str!("../data/places.txt").lines());
    let mut trainer = Trainer::new(&Settings::default(), places)?;
    trainer.run(|step| {
        if let Some(metrics) = step.metrics {
            println!("step {:>3}: validation loss {:.4}", metrics.step, metrics.validation_loss);
        }
        // `ControlFlow::Break(())` would stop it here.
        ControlFlow::Continue(())
    })?;

    let model = &trainer.language_model(Checkpoint::Best)?;
    std::thread::scope(|scope| {
        let threads = ["Marlington", "Valdorra", "Xqzzjw"]
            .map(|name| (name, scope.spawn(move || model.score(name))));
        for (name, thread) in threads {
            let score = thread.join().expect("scoring does not panic")?;
            println!("{name}: {:.2} nats", -score.log_probability);
        }
        Ok(())
    })
}
