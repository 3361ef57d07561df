//! The types of the settings that are not plain numbers or text.

use serde::{Deserialize, Serialize};

/// Declares a setting that is one of a few lower-case words.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum $name { $($(#[$variant_doc])* $variant,)+ }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.serialize(formatter)
            }
        }
    };
}

choice! {
    /// What a corpus's files hold.
    Format {
        /// Whatever each file's extension says.
        Auto,
        /// Plain text.
        Text,
        /// JSON records: one a line, or one array of them.
        Jsonl,
        /// A header row, and a document in each row after it.
        Csv,
        /// Like CSV, with tabs between cells and no quoting.
        Tsv,
        /// A Parquet table.
        Parquet,
        /// Little-endian token IDs of two bytes.
        U16,
        /// Little-endian token IDs of four bytes.
        U32,
        /// Little-endian token IDs of eight bytes.
        U64,
        /// A NumPy array of token IDs.
        Npy,
    }
}

choice! {
    /// What a document is, in a plain text file.
    Document {
        /// The file is continuous text, unless `data.separator` divides it.
        File,
        /// Each line.
        Line,
    }
}

choice! {
    /// How text is divided among the splits.
    SplitMethod {
        /// By position: documents or short blocks go to the splits in a shuffled order.
        Shuffled,
        /// Training first, then validation, then test.
        Contiguous,
        /// By a hash of each document, so that copies stay together.
        Grouped,
    }
}

choice! {
    /// What a token is.
    TokenizerKind {
        /// A Unicode character.
        Char,
        /// A byte of UTF-8.
        Byte,
        /// What stands between white space.
        Word,
        /// A byte-pair merge, learned from the training text.
        Bpe,
        /// Whatever an existing tokenizer.json says.
        Pretrained,
        /// A number. The corpus is token IDs, and has no text.
        Ids,
    }
}

choice! {
    /// Where the logit of token j after token i comes from.
    ModelKind {
        /// One weight for each of the V x V pairs.
        Table,
        /// A bias for each token and a weight for each seen pair.
        Sparse,
        /// Interpolated modified Kneser-Ney. It is counted, and takes no steps.
        KneserNey,
    }
}

choice! {
    /// The update rule.
    OptimizerKind {
        /// A damped Newton step for the pair weights, and Adam for the rest.
        Newton,
        /// Kingma and Ba, 2015.
        Adam,
        /// Gradient descent with momentum.
        Sgd,
    }
}

choice! {
    /// How the learning rate falls towards the last step.
    Schedule {
        /// In a straight line, to zero.
        Linear,
        /// Along half a cosine, to zero.
        Cosine,
        /// The rate stays the same.
        Constant,
    }
}

choice! {
    /// Where the tensors live.
    DeviceKind {
        /// All cores.
        Cpu,
        /// The first NVIDIA GPU. Needs the cargo feature `cuda`.
        Cuda,
    }
}

/// How many pairs each step learns from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BatchSize {
    /// The whole training split.
    Full,
    /// This many pairs, drawn with replacement.
    #[serde(untagged)]
    Pairs(u64),
}

/// A text encoding. It is made from a WHATWG label: `Encoding::try_from("latin1".to_owned())`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl Encoding {
    /// The default.
    pub const UTF_8: Self = Self(&encoding_rs::UTF_8_INIT);
}

impl TryFrom<String> for Encoding {
    type Error = &'static str;

    fn try_from(label: String) -> Result<Self, Self::Error> {
        let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        encoding.map(Self).ok_or(r#"expected a WHATWG label, such as "utf-8" or "windows-1252""#)
    }
}

impl From<Encoding> for String {
    fn from(encoding: Encoding) -> Self {
        encoding.0.name().to_lowercase()
    }
}
