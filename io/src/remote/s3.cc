#include <boost/property_tree/ptree.hpp>
#include <boost/property_tree/xml_parser.hpp>

#include <sstream>
#include <utility>

#include "feedline/core/errors.h"
#include "remote/download.h"
#include "remote/object_store.h"
#include "remote/process_wide.h"
#include "remote/s3_request.h"

namespace feedline::io::remote {
namespace {

namespace xml = boost::property_tree;

class S3FileSystem final : public ObjectStore {
  std::vector<Response> ask_about(std::span<const std::string> paths) const override {
    std::vector<NamedResource> targets;
    for (const std::string& path : paths) {
      targets.push_back({s3_resource(ObjectPath::parse(path)), path});
    }
    return probe(std::move(targets));
  }

  std::optional<FileInfo> object_in(const Response& response,
                                    const std::string& path) const override {
    return file_in(response.reply, path);
  }

  ResourcePtr locate_page(const PageRequest& request) const override {
    return s3_resource({request.bucket, ""}, {{"list-type", "2"},
                                              {"encoding-type", "url"},
                                              {"prefix", request.prefix},
                                              {"delimiter", request.recursive ? "" : "/"},
                                              {"max-keys", request.brief ? "1" : ""},
                                              {"continuation-token", request.token}});
  }

  Page page_in(const Response& response, const std::string& folder) const override {
    try {
      return parse_page(response.body);
    } catch (const xml::ptree_error&) {
      throw DataError("the server's answer is no S3 listing. Check AWS_ENDPOINT_URL", folder);
    }
  }

  static Page parse_page(const std::string& text) {
    std::istringstream stream(text);
    xml::ptree document;
    xml::read_xml(stream, document);
    const xml::ptree& result = document.get_child("ListBucketResult");
    const auto key_in = [&](const xml::ptree& node, const char* name) {
      const auto key = node.get<std::string>(name);
      return result.get("EncodingType", "") == "url" ? form_decode(key) : key;
    };
    Page page;
    for (const auto& [tag, node] : result) {
      if (tag == "Contents") {
        page.entries.push_back(
            {key_in(node, "Key"), {}, node.get<std::uint64_t>("Size"), node.get("ETag", "")});
      } else if (tag == "CommonPrefixes") {
        page.entries.push_back({key_in(node, "Prefix"), {}, 0, {}, true});
      }
    }
    if (result.get("IsTruncated", "") == "true") {
      page.token = result.get<std::string>("NextContinuationToken");
      if (page.token.empty()) throw xml::ptree_error("no token");
    }
    return page;
  }

  StreamPtr bytes_of(const FileInfo& file, std::uint64_t begin, std::uint64_t end) const override {
    return download(s3_resource(ObjectPath::parse(file.path)), file, begin, end);
  }

  std::string address_of(const FileInfo& file) const override {
    return s3_address(ObjectPath::parse(file.path));
  }
};

}  // namespace

const RemoteFileSystem& s3_file_system() { return process_wide<S3FileSystem>(); }

}  // namespace feedline::io::remote
