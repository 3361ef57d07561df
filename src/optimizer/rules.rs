//! The update rules, in ordinary candle operations.

use candle_core::{Result, Tensor, Var};

use crate::dataset::Batch;

/// Far below the usual 1e-8: in a large corpus, a rare pair's whole gradient is smaller than that.
pub const EPSILON: f64 = 1e-14;

/// The coefficients of one update of one tensor. The penalty is that of `Parameter`, divided by the
/// number of training pairs, because the gradients are those of the mean loss.
#[derive(Clone, Copy)]
pub struct Update {
    pub rate: f64,
    pub beta1: f64,
    pub beta2: f64,
    /// Adam's running means start at zero, and these undo that bias.
    pub mean_correction: f64,
    pub square_correction: f64,
    pub squares: f64,
    pub discount: f64,
    pub smoothing: f64,
    pub damping: f64,
}

impl Update {
    /// The penalty's first and second derivatives at `weights`.
    pub fn penalty(&self, weights: &Tensor) -> Result<(Tensor, Tensor)> {
        let weights = weights.detach();
        let reciprocal = (weights.sqr()? + self.smoothing)?.sqrt()?.recip()?;
        let gradient = (reciprocal.affine(self.discount, 2.0 * self.squares)? * weights)?;
        let curvature = (reciprocal.sqr()? * reciprocal)?
            .affine(self.discount * self.smoothing, 2.0 * self.squares)?;
        Ok((gradient, curvature))
    }

    fn with_penalty(&self, weights: &Tensor, gradient: &Tensor) -> Result<Tensor> {
        gradient + self.penalty(weights)?.0
    }

    /// SGD with momentum: `velocity = beta1 x velocity + gradient`, and the weights move against
    /// it.
    pub fn sgd(&self, weights: &Var, gradient: &Tensor, state: &mut Tensor) -> Result<()> {
        let velocity = ((state.get(0)? * self.beta1)? + self.with_penalty(weights, gradient)?)?;
        *state = velocity.unsqueeze(0)?;
        weights.set(&weights.sub(&(velocity * self.rate)?)?)
    }

    /// Adam (Kingma and Ba, 2015, algorithm 1) divides the running mean of the gradient by its
    /// running root mean square. So a rare pair, whose gradient is tiny, learns as fast as a common
    /// one.
    pub fn adam(&self, weights: &Var, gradient: &Tensor, state: &mut Tensor) -> Result<()> {
        let gradient = self.with_penalty(weights, gradient)?;
        let mean = ((state.get(0)? * self.beta1)? + (&gradient * (1.0 - self.beta1))?)?;
        let square = ((state.get(1)? * self.beta2)? + (gradient.sqr()? * (1.0 - self.beta2))?)?;
        let size = ((&square * self.square_correction)?.sqrt()? + EPSILON)?;
        let movement = ((&mean * (self.rate * self.mean_correction))? / size)?;
        *state = Tensor::stack(&[mean, square], 0)?;
        weights.set(&weights.sub(&movement)?)
    }

    /// Newton's method for the pair weights, one input at a time. It needs no state.
    ///
    /// With m the pairs' expected shares of the batch and n their input's share, a softmax's
    /// Hessian is `diag(m) - m m' / n`. Without its second term the step would stall wherever the
    /// seen pairs have nearly all of the probability. `damping` scales that term down, and the
    /// formula of Sherman and Morrison inverts the whole. m is the mean of the shares at the
    /// present weights and at the optimum, which bounds the step.
    pub fn newton(&self, weights: &Var, gradient: &Tensor, batch: &Batch) -> Result<()> {
        let device = weights.device();
        let shares = Tensor::new(&*batch.shares, device)?;
        let input_shares = Tensor::new(&*batch.input_shares, device)?;
        let inputs = batch.pairs.inputs_in_rows(0..batch.pairs.vocab_size());
        let inputs = Tensor::from_iter(inputs, device)?;
        let by_input = |values: Tensor| input_shares.zeros_like()?.index_add(&inputs, &values, 0);

        let (penalty_gradient, penalty_curvature) = self.penalty(weights)?;
        let expected = (gradient + &shares)?.relu()?;
        let wanted = (shares - &penalty_gradient)?.relu()?;
        let m = ((expected + wanted)? * 0.5)?;
        let curvature = ((&m + EPSILON)? + penalty_curvature)?;
        let own_movement = ((gradient + penalty_gradient)? / &curvature)?;
        let response = (&m / curvature)?;

        // What the pairs of an input gain together, they take from its unseen pairs alone.
        let coupling = 1.0 - self.damping;
        let joint_gradient = (by_input((&m * &own_movement)?)? * coupling)?;
        let cancelled = by_input((m * &response)?)?.broadcast_minimum(&input_shares)?;
        let joint_curvature = ((&input_shares - (cancelled * coupling)?)? + EPSILON)?;
        let joint_movement = (joint_gradient / joint_curvature)?.index_select(&inputs, 0)?;
        let movement = (own_movement + (response * joint_movement)?)?;
        weights.set(&weights.sub(&(movement * self.rate)?)?)
    }
}
