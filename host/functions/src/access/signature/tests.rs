//! The signatures here were made by botocore 1.45's `SigV4Auth`, with the example credentials.

use super::*;

const HOST: (&str, &str) = ("host", "localhost:9000");
const DATE: (&str, &str) = ("x-amz-date", "20250131T235900Z");

#[derive(Clone, Copy, Debug)]
struct Signed<'a> {
    method: &'a str,
    target: &'a str,
    headers: &'a [(&'a str, &'a str)],
    body: &'a str,
    fields: &'a str,
}

const VECTORS: [Signed; 3] = [
    Signed {
        method: "POST",
        target: "/2015-03-31/functions/arn%3Aaws%3Alambda%3Aus-east-1%3A000000000000\
            %3Afunction%3Af/invocations?Qualifier=%24LATEST",
        headers: &[HOST, DATE, ("x-amz-invocation-type", "Event")],
        body: "{\"a\": 1}",
        fields: "Credential=ada/20250131/us-east-1/lambda/aws4_request, \
            SignedHeaders=host;x-amz-date;x-amz-invocation-type, \
            Signature=621aec3845207dc3e6531e3e60995722823da2faff8955a140b12f6b130081e8",
    },
    Signed {
        method: "GET",
        target: "/2015-03-31/functions?MaxItems=2&Marker=a",
        headers: &[HOST, DATE, ("x-amz-security-token", "a-session")],
        body: "",
        fields: "Credential=ada/20250131/eu-north-1/lambda/aws4_request, \
            SignedHeaders=host;x-amz-date;x-amz-security-token, \
            Signature=ded8baef247678807ed41ce3dd537f9060b3d7a2dd127dc8654f1851a26994c5",
    },
    Signed {
        method: "PUT",
        target: "/fn/f//caf%C3%A9/a+b~/?b=2&a-b=%20&a=2&a=1&flag",
        headers: &[HOST, DATE, ("x-many", "1"), ("x-many", "two   words")],
        body: "text",
        fields: "Credential=ada/20250131/local/lambda/aws4_request, \
            SignedHeaders=host;x-amz-date;x-many, \
            Signature=7e2e3d9a685d75b41fe4c5f1651a13dd06a98d0ffb35d235ac581e90c3e790f7",
    },
];

impl Signed<'_> {
    fn check_after(self, seconds: i64) -> Result<(), Failure> {
        let signed = NaiveDateTime::parse_from_str(DATE.1, TIME_FORMAT).unwrap().and_utc();
        let now = signed + TimeDelta::seconds(seconds);
        let head = message::head(self.method, self.target, self.headers);
        Claim::read(&Credentials::example(), &head, self.fields, now)?.verify(self.body.as_bytes())
    }

    fn assert_refused(self) {
        assert!(self.check_after(0).is_err(), "{self:?}");
    }
}

#[test]
fn what_botocore_signs_is_accepted_for_fifteen_minutes_either_way() {
    for signed in VECTORS {
        for seconds in [-900, 0, 900] {
            signed.check_after(seconds).unwrap();
        }
        for seconds in [-901, 901] {
            assert!(signed.check_after(seconds).unwrap_err().reason.contains("clock"));
        }
    }
}

#[test]
fn a_request_that_was_changed_is_refused() {
    for signed in VECTORS {
        Signed { method: "DELETE", ..signed }.assert_refused();
        Signed { body: "{}", ..signed }.assert_refused();
        Signed { target: &format!("{}&more", signed.target), ..signed }.assert_refused();
        Signed { target: &format!("/fn/g/../..{}", signed.target), ..signed }.assert_refused();
        let added = [signed.headers, &[("x-amz-log-type", "Tail")]].concat();
        Signed { headers: &added, ..signed }.assert_refused();
        for index in 0..signed.headers.len() {
            let mut headers = signed.headers.to_vec();
            headers[index].1 = "20250131T235901Z";
            Signed { headers: &headers, ..signed }.assert_refused();
        }
    }
}

#[test]
fn an_authorization_that_was_changed_or_cut_short_is_refused() {
    let signed = VECTORS[0];
    for length in 0..signed.fields.len() {
        Signed { fields: &signed.fields[..length], ..signed }.assert_refused();
    }
    for (old, new) in [("ada", "bob"), ("us-east-1", "x"), ("lambda", "s3"), ("host;", "")] {
        Signed { fields: &signed.fields.replace(old, new), ..signed }.assert_refused();
    }
}
