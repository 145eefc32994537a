//! GPT-2's step from one token to the next, with all its state on the device.

use crosskern::{Expr, FloatElement, IntoExpr, Result, Tensor};

use super::Outcome;
use super::weights::Weights;

/// That of every size of GPT-2.
const HEAD_WIDTH: usize = 64;

/// Sums and activations are `f32` whatever the weights are, as their squares would overflow `f16`.
type Vector = Tensor<f32>;

struct Norm {
    gain: Vector,
    bias: Vector,
}

impl Norm {
    fn new(weights: &Weights, name: &str) -> Outcome<Self> {
        let get = |part| Outcome::Ok(weights.get(&format!("{name}.{part}"))?.eval()?);
        Ok(Self {
            gain: get("weight")?,
            bias: get("bias")?,
        })
    }

    fn of<T: FloatElement>(&self, x: &Vector) -> Expr<T> {
        let d = x - x.expr().mean(0);
        (&d * (d.square().mean(0) + 1e-5).rsqrt() * &self.gain + &self.bias).cast()
    }
}

struct Linear<T: FloatElement> {
    /// With a row for each output, which a product with a vector reads fastest.
    matrix: Tensor<T>,
    bias: Vector,
}

impl<T: FloatElement> Linear<T> {
    fn new(weights: &Weights, name: &str) -> Outcome<Self> {
        let matrix = weights.get(&format!("{name}.weight"))?.t().eval()?;
        Ok(Self {
            matrix,
            bias: weights.get(&format!("{name}.bias"))?.eval()?,
        })
    }

    /// What is done with the result becomes the product's epilogue.
    fn of(&self, x: impl IntoExpr<T>) -> Expr<f32> {
        self.matrix.expr().matmul(x).cast::<f32>() + &self.bias
    }
}

fn gelu(x: Expr<f32>) -> Expr<f32> {
    0.5 * &x * (1.0 + ((&x + 0.044715 * x.powi(3)) * (2.0 / std::f32::consts::PI).sqrt()).tanh())
}

struct Block<T: FloatElement> {
    norms: [Norm; 2],
    attend: [Linear<T>; 2],
    feed: [Linear<T>; 2],
    /// The keys and the values so far, with the axes: which of the two, head, position, element.
    cache: Tensor<T>,
}

impl<T: FloatElement> Block<T> {
    fn new(weights: &Weights, name: &str, len: usize) -> Outcome<Self> {
        let norm = |part| Norm::new(weights, &format!("{name}.{part}"));
        let linear = |part| Linear::new(weights, &format!("{name}.{part}"));
        let norms = [norm("ln_1")?, norm("ln_2")?];
        let heads = norms[0].gain.len() / HEAD_WIDTH;
        Ok(Self {
            cache: weights.device().zeros([2, heads, len, HEAD_WIDTH])?,
            attend: [linear("attn.c_attn")?, linear("attn.c_proj")?],
            feed: [linear("mlp.c_fc")?, linear("mlp.c_proj")?],
            norms,
        })
    }

    fn update(&mut self, x: &mut Vector, position: &Tensor<i32>) -> Result<()> {
        let heads = self.cache.shape()[1];
        let all = self.attend[0]
            .of(self.norms[0].of::<T>(x))
            .cast::<T>()
            .eval()?;
        let all = all.reshape([3, heads, 1, HEAD_WIDTH])?;
        let is_now = self.cache.expr().index(2).eq(position);
        self.cache
            .assign(is_now.where_(all.slice(0, 1..)?, &self.cache))?;

        let (query, keys, values) = (
            all.select(0, 0)?,
            self.cache.select(0, 0)?,
            self.cache.select(0, 1)?,
        );
        let scores = query.expr().matmul(keys.t()).cast::<f32>() / (HEAD_WIDTH as f32).sqrt();
        // The number is finite, since WGSL promises no infinity.
        let scores = scores.index(2).le(position).where_(&scores, -1e30);
        let powers = (&scores - scores.max(2)).exp();
        let mixed = (&powers / powers.sum(2))
            .cast::<T>()
            .matmul(values)
            .eval()?;
        x.assign(&*x + self.attend[1].of(mixed.reshape([x.len()])?))?;

        let hidden = gelu(self.feed[0].of(self.norms[1].of::<T>(x)));
        x.assign(&*x + self.feed[1].of(hidden.cast::<T>()))
    }
}

pub struct Decoder<T: FloatElement> {
    words: Tensor<T>,
    places: Tensor<T>,
    blocks: Vec<Block<T>>,
    norm: Norm,
    prompt_len: i32,
    /// The prompt, and what has been chosen after it.
    pub tokens: Tensor<i32>,
    /// That of the token which the next step reads.
    pub position: Tensor<i32>,
    /// The last step's score for each word.
    pub logits: Vector,
}

impl<T: FloatElement> Decoder<T> {
    /// A decoder for `len` tokens, of which the first are `prompt`.
    pub fn new(weights: &Weights, prompt: &[i32], len: usize) -> Outcome<Self> {
        let words: Tensor<T> = weights.get("wte.weight")?.eval()?;
        let dev = weights.device();
        let names = (0..).map(|layer| format!("h.{layer}"));
        let names = names.take_while(|name| weights.has(&format!("{name}.ln_1.weight")));
        let mut tokens = prompt.to_vec();
        tokens.resize(len, 0);
        Ok(Self {
            blocks: names
                .map(|name| Block::new(weights, &name, len))
                .collect::<Outcome<_>>()?,
            norm: Norm::new(weights, "ln_f")?,
            prompt_len: prompt.len().try_into()?,
            tokens: dev.upload(&tokens, [len])?,
            position: dev.zeros([])?,
            logits: dev.zeros([words.shape().first().copied().unwrap_or(0)])?,
            words,
            places: weights.get("wpe.weight")?.eval()?,
        })
    }

    /// Reads the token at `position`, writes the likeliest next one unless the prompt has it, and moves on.
    /// Nothing visits the host, so one recording serves every position.
    pub fn step(&mut self) -> Result<()> {
        let word = self
            .words
            .expr()
            .take(0, self.tokens.expr().take(0, &self.position));
        let mut x = (word + self.places.expr().take(0, &self.position))
            .cast::<f32>()
            .eval()?;
        for block in &mut self.blocks {
            block.update(&mut x, &self.position)?;
        }
        let normed = self.norm.of::<T>(&x);
        self.logits
            .assign(self.words.expr().matmul(normed).cast::<f32>())?;

        self.position.assign(&self.position + 1)?;
        let place = self.tokens.expr().index(0);
        let is_next = place.eq(&self.position) & place.ge(self.prompt_len);
        self.tokens
            .assign(is_next.where_(self.logits.expr().argmax(0), &self.tokens))
    }
}
