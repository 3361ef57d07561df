//! Ctrl-C and SIGTERM. The first signal asks training to save and stop; a second ends the program.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// The exit code for the signal that was received (128 + its number), or 0 if none was.
pub struct Signals(Arc<AtomicUsize>);

impl Signals {
    pub fn catch(interrupt: &Arc<AtomicBool>) -> io::Result<Self> {
        let code = Arc::default();
        for signal in [SIGINT, SIGTERM] {
            // Handlers run in this order, so the first signal still finds the flag clear.
            flag::register_conditional_shutdown(signal, 128 + signal, Arc::clone(interrupt))?;
            flag::register_usize(signal, Arc::clone(&code), 128 + signal as usize)?;
            flag::register(signal, Arc::clone(interrupt))?;
        }
        Ok(Self(code))
    }

    pub fn exit_code(&self) -> u8 {
        self.0.load(Ordering::Relaxed) as u8
    }
}

/// Makes a write past `ulimit -f` fail with an error that names the file. By default, SIGXFSZ would
/// kill the process.
pub fn report_full_quota() -> io::Result<()> {
    #[cfg(unix)]
    flag::register(signal_hook::consts::SIGXFSZ, Arc::<AtomicBool>::default())?;
    Ok(())
}
