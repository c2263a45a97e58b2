package dialect

import (
	"bytes"
	"encoding/xml"
	"strings"
)

// isAWSThrottle reports an error code that AWS's own SDKs take for a throttle.
// The code may be dressed as "namespace#Code" or "Code:URL".
func isAWSThrottle(code string) bool {
	code, _, _ = strings.Cut(code, ":")
	switch code[strings.LastIndexByte(code, '#')+1:] {
	case "BandwidthLimitExceeded",
		"EC2ThrottledException",
		"LimitExceededException",
		"PriorRequestNotComplete",
		"ProvisionedThroughputExceededException",
		"RequestLimitExceeded",
		"RequestThrottled",
		"RequestThrottledException",
		"SlowDown",
		"ThrottledException",
		"Throttling",
		"ThrottlingException",
		"TooManyRequestsException",
		"TransactionInProgressException":
		return true
	}
	return false
}

// xmlErrorCode returns the code in an AWS error document, or "". A Code
// element anywhere else, such as inside the message, does not count.
func xmlErrorCode(body []byte) string {
	dec := xml.NewDecoder(bytes.NewReader(body))
	var path []string
	var text string
	for len(path) <= maxDepth {
		token, err := dec.Token()
		if err != nil {
			break
		}
		switch token := token.(type) {
		case xml.StartElement:
			path, text = append(path, token.Name.Local), ""
		case xml.CharData:
			text = string(token)
		case xml.EndElement:
			if token.Name.Local == "Code" && isErrorPath(path[:len(path)-1]) {
				return strings.TrimSpace(text)
			}
			path = path[:len(path)-1]
		}
	}
	return ""
}

func isErrorPath(path []string) bool {
	switch strings.Join(path, "/") {
	case "Error", "ErrorResponse/Error", "Response/Errors/Error": // S3, the query protocol, EC2
		return true
	}
	return false
}
