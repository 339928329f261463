#!/bin/sh
# A runtime for an image that has only BusyBox. It answers with what handler.sh prints.
api=http://$AWS_LAMBDA_RUNTIME_API/2018-06-01/runtime/invocation
while EVENT=$(busybox wget -qSO - "$api/next" 2>/tmp/head); do
    export EVENT
    id=$(busybox awk 'tolower($1) == "lambda-runtime-aws-request-id:" { print $2 }' /tmp/head)
    busybox wget -qO /dev/null --post-data "$(sh handler.sh)" "$api/$id/response"
done
