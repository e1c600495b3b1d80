//! What an error of a dry run says: something about the object, about us, or about the moment.

use serde_json::Value;

use crate::cluster::ApiError;

/// A webhook that uses one of these words speaks of who writes, or of the dry run.
const ABOUT_THE_CALLER: [&str; 12] = [
    "user",
    "users",
    "serviceaccount",
    "dry",
    "dryrun",
    "authorized",
    "unauthorized",
    "permission",
    "permitted",
    "upheaval",
    "gitops",
    "only",
];
/// What an admission policy can learn of the caller.
const CALLER_VARIABLES: [&str; 4] = ["userInfo", "dryRun", "request.options", "authorizer"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    /// The object was changed or deleted meanwhile.
    Race,
    /// RBAC does not let us patch it.
    NoRight,
    /// Admission objects to who we are, or to the dry run.
    OfUs,
    /// The webhook of this name has looked at the object, and denied it.
    ByWebhook(String),
    /// So has the ValidatingAdmissionPolicy of this name.
    ByPolicy(String),
    /// The server itself finds the object invalid.
    Invalid,
    /// It may pass by itself. If it lasts while the API answers, the object cannot be written.
    Failure,
    /// The API, or our way to it, is in trouble.
    Outage,
}

fn quoted_after<'a>(message: &'a str, start: &str, quote: char) -> Option<&'a str> {
    message.split_once(start)?.1.split(quote).nth(1)
}

impl Refusal {
    pub fn of(error: &ApiError) -> Self {
        let message = error.to_string();
        let is_about_caller = |reason: &str| {
            let mut words = reason.split(|character: char| !character.is_alphanumeric());
            words.any(|word| ABOUT_THE_CALLER.iter().any(|known| word.eq_ignore_ascii_case(known)))
        };
        if let Some(policy) = quoted_after(&message, "ValidatingAdmissionPolicy", '\'') {
            return Self::ByPolicy(policy.to_owned());
        }
        if let Some(webhook) = quoted_after(&message, "admission webhook", '"') {
            let reason = message.split_once("denied the request").map(|(_, reason)| reason);
            return if reason.is_none_or(is_about_caller) {
                Self::OfUs
            } else {
                Self::ByWebhook(webhook.to_owned())
            };
        }
        match error.code() {
            Some(404 | 409 | 410) => Self::Race,
            Some(403)
                if message.contains("cannot patch resource")
                    || message.contains("cannot create resource") =>
            {
                Self::NoRight
            }
            Some(403 | 405 | 415) => Self::OfUs,
            _ if error.is_connection_failure() => Self::Outage,
            _ if error.is_client_side() || message.contains("etcdserver") => Self::Outage,
            Some(400..500) => Self::Invalid,
            _ => Self::Failure,
        }
    }

    /// The name of the webhook or the policy.
    pub fn judge_name(&self) -> Option<&String> {
        match self {
            Self::ByWebhook(name) | Self::ByPolicy(name) => Some(name),
            _ => None,
        }
    }
}

/// Whether a ValidatingAdmissionPolicy judges the caller, or never looks at the object.
pub fn is_policy_about_caller(policy: &Value) -> bool {
    let spec = &policy["spec"];
    let lists = ["validations", "matchConditions", "variables"].map(|list| spec[list].as_array());
    let expressions = Vec::from_iter(
        lists.into_iter().flatten().flatten().filter_map(|entry| entry["expression"].as_str()),
    );
    let mentions = |word: &str| expressions.iter().any(|expression| expression.contains(word));
    CALLER_VARIABLES.into_iter().any(mentions) || !mentions("object") && !mentions("oldObject")
}
