/* Price lists as clouds publish them and spreadsheets save them. */
#include "support.h"

#include <stdlib.h>
#include <string.h>

#include "base/strings.h"
#include "hardware/prices.h"
#include "host/local/local.h"

typedef struct {
    trainfit_status status;
    trainfit_error err;
    double price; /* of the GPU asked for */
    int priced;
    char said[2048];
} outcome;

static outcome read_list(const char *text, const char *id)
{
    catalogue c;
    notes said = {0};
    outcome o = {.price = NAN};
    assert_int_equal(catalogue_load(&c, NULL), TRAINFIT_OK);
    double *prices = calloc((size_t)c.count, sizeof *prices);
    assert_non_null(prices);
    o.status = read_prices(&local_host, scratch_file("%s", text), &c, prices, &said, &o.err);
    for (int32_t i = 0; i < c.count; i++) {
        o.priced += !isnan(prices[i]);
        o.price = strcmp(c.gpus[i].id, id) == 0 ? prices[i] : o.price;
    }
    for (int32_t i = 0; i < said.count; i++)
        append_item(o.said, sizeof o.said, " ", said.items[i].sentence);
    free(prices);
    notes_free(&said);
    catalogue_free(&c);
    return o;
}

/* Each list prices one GPU alone. */
typedef struct {
    const char *text, *gpu;
    double price;
    const char *says;
} priced_list;

static void assert_prices(const priced_list *lists, size_t count)
{
    for (const priced_list *l = lists; l < lists + count; l++) {
        outcome o = read_list(l->text, l->gpu);
        if (o.status != TRAINFIT_OK)
            fail_msg("%s\nis refused: %s", l->text, o.err.message);
        if (o.priced != 1 || !(fabs(o.price - l->price) < 1e-9) || !strstr(o.said, l->says))
            fail_msg("%s\nprices %d, %s at %g, and says: %s", l->text, o.priced, l->gpu, o.price,
                     o.said);
    }
}

static void units_are_turned_into_an_hour(void **state)
{
    static const priced_list lists[] = {
        {"gpu,price/sec\nl4,0.0002\n", "l4", 0.72, "for a second"},
        {"gpu,pricePerSecond\nl4,2e-4\n", "l4", 0.72, "for a second"},
        {"gpu,$/min\nl4,0.01\n", "l4", 0.6, "for a minute"},
        {"gpu,Daily rate\nl4,12\n", "l4", 0.5, "for a day"},
        {"gpu,price per week\nl4,\"1,680.00\"\n", "l4", 10, "for a week"},
        {"gpu,price_cents_per_hour\nl4,45\n", "l4", 0.45, "cents"},
        {"gpu,US cents per GPU-minute\nl4,2\n", "l4", 1.2, "cents"},
        {"gpu,price\nl4,$0.0002/s\n", "l4", 0.72, "for a second"},
        {"gpu,price\nl4,45¢/hr\n", "l4", 0.45, "cents"},
        {"gpu;price\nl4;12,00\u00a0€ per day\n", "l4", 0.5, "for a day"},
        {"GPU;Preis (EUR/Stunde)\nl4;0,45\n", "l4", 0.45, ""},
        {"gpu,price,unit\nl4,0.01,minute\nl4,0.7,per hour\nl4,1,USD/h\n", "l4", 0.6, "lowest"},
        {"gpu,unit price,price unit\nl4,12,day\n", "l4", 0.5, "for a day"},
        {"Prices in cents per minute\ngpu,price\nl4,1\n", "l4", 0.6, "cents"},
        {"\"Our prices\" as of May\ngpu,price\nl4,1\n", "l4", 1, ""},
        {"Prices updated daily\ngpu,price\nl4,1\n", "l4", 1, ""},
        {"gpu,price/hr,billing\nl4,1,per second\n", "l4", 1, ""},
        {"gpu,price (2026)\nl4,US$1\n", "l4", 1, ""},
        {"gpu,price,currency\nl4,$1,CAD\nl4,2,CAD\n", "l4", 1, ""},
    };
    (void)state;
    assert_prices(lists, COUNT(lists));
}

static void a_machines_price_is_divided_among_its_gpus(void **state)
{
    static const priced_list lists[] = {
        {"gpu,gpu_count,price per machine\nh100,8,24\n", "h100-sxm", 3, "divided"},
        {"gpu,# GPUs,price per GPU\nh100,8,3\n", "h100-sxm", 3, ""},
        {"AcceleratorCount,AcceleratorName,InstancePrice\n8.0,H100,24\n", "h100-sxm", 3, ""},
        {"GPUs,GPU type,node price/hr\n4x,L4,2\n", "l4", 0.5, "divided"},
        {"instance name,GPUs,total price\np5,8x H100,24\n", "h100-sxm", 3, "divided"},
        {"gpu,price/GPU/hr\n8 × NVIDIA H100 SXM,3\n", "h100-sxm", 3, ""},
        {"gpu,price per node\nH100:8,24\nH100 x4,16\n", "h100-sxm", 3, "lowest"},
        {"gpu,price\n8x MI300X,$2/GPU/h\n", "mi300x", 2, ""},
        {"gpu,count,vCPU count,price\nl4,1,16,0.5\n", "l4", 0.5, ""},
        {"gpu,count,price\nl4,0.25,0.1\nl4,1,0.5\n", "l4", 0.5, "l4, 0.25 (line 2)"},
    };
    (void)state;
    assert_prices(lists, COUNT(lists));
}

static void size_and_form_pick_the_card(void **state)
{
    static const priced_list lists[] = {
        {"gpu,vram,price\nA100,40,1\n", "a100-sxm-40gb", 1, ""},
        {"gpu,vram,price\nA100,80 GB,1\n", "a100-sxm-80gb", 1, ""},
        {"gpu,GPU memory (MiB),price\nA100,40960,1\n", "a100-sxm-40gb", 1, ""},
        {"gpu,memory,price\nA100,40GB,1\n", "a100-sxm-40gb", 1, ""},
        {"gpu,memory,price\nL4,64GB,1\n", "l4", 1, ""},
        {"gpu,RAM,VRAM,price\nA100,80,40,1\n", "a100-sxm-40gb", 1, ""},
        {"gpu,vram,price\nH100,80,1\n", "h100-sxm", 1, ""},
        {"gpu,vram,price\nH100,94,1\n", "h100-nvl", 1, ""},
        {"gpu,vram,price per node\n8x A100,320,8\n", "a100-sxm-40gb", 1, ""},
        {"gpu,total VRAM,price per node\n2x A100,80,2\n", "a100-sxm-40gb", 1, ""},
        {"gpu,interface,vram,price\nA100,PCIe,40,1\n", "a100-pcie-40gb", 1, ""},
        {"gpu,interface,price\nL4,PCIe,1\n", "l4", 1, ""},
        {"gpu,price\nA100 (40 GB PCIe),1\n", "a100-pcie-40gb", 1, ""},
        {"gpu,price\nH100 80GB SXM5,1\n", "h100-sxm", 1, ""},
        {"gpu,price\nA100,1\n", "a100-sxm-80gb", 1, "taken as a100-sxm-80gb"},
        {"gpu,vram,price\nRTX 3080,20,1\nl4,22.5,2\n", "l4", 2, "RTX 3080, 20 (line 2)"},
        {"gpu,vram,price\nA100 80GB,40,1\nl4,,2\n", "l4", 2, "A100 80GB, 40 (line 2)"},
    };
    (void)state;
    assert_prices(lists, COUNT(lists));
}

static void one_price_is_chosen_and_the_rest_are_named(void **state)
{
    static const priced_list lists[] = {
        {"gpu,price\nt4,N/A\nl4,1\n", "l4", 1, "want of a price: t4, N/A (line 2)"},
        {"gpu,price\nt4,-\na10,contact sales\na40,\nl4,1\n", "l4", 1, "a40 (line 4)"},
        {"t4,#N/A\nabacus,3\nl4,1\n", "l4", 1, "abacus (line 2)"},
        {"gpu,price per month,hourly\nl4,300,0.5\n", "l4", 0.5, "under 'hourly'"},
        {"gpu,price/day,price/hour\nl4,10,0.5\n", "l4", 0.5, "under 'price/hour'"},
        {"gpu,count,total price,price per GPU\nl4,4,2,0.5\n", "l4", 0.5, "under 'price per GPU'"},
        {"gpu,price,$/TFLOP,tokens/s,storage cost\nl4,1,2,3,4\n", "l4", 1, ""},
        {"gpu,type,price\nl4,spot,0.2\nl4,on-demand,1\n", "l4", 1, "on demand: l4 (line 2)"},
        {"gpu,spot,price\nl4,TRUE,0.2\nl4,FALSE,1\n", "l4", 1, "on demand: l4 (line 2)"},
        {"gpu,type,price\nl4,spot,0.2\n", "l4", 0.2, ""},
        {"gpu,price\nl4,2\nNVIDIA L4,1\n", "l4", 1, "lowest: l4 (line 3)"},
    };
    (void)state;
    assert_prices(lists, COUNT(lists));
}

static void what_could_be_read_in_two_ways_is_refused_by_name(void **state)
{
    static const char *const lists[][2] = {
        {"gpu,gpu count,price\nh100,8,24\n", ":2: '24' may be for one GPU or for all 8"},
        {"gpu,num_gpus,$/hr\nh100,8,24\n", "for all 8"},
        {"8x H100,24\n", ":1: '24' may be for one GPU or for all 8"},
        {"gpu,price per instance\nh100,24\n", "with no number of GPUs"},
        {"gpu,count,price per GPU\n8x H100,4,3\n", "'4' is not clearly the number"},
        {"gpu,count,price per GPU\nH100,1-8,3\n", "'1-8' is not clearly the number"},
        {"model,GPUs,node price\nH100,HGX100,3\n", "'HGX100' is not clearly the number"},
        {"gpu,vram,price per GPU\n2x A100,80,1\n", "each GPU or of all"},
        {"gpu,price per month\nl4,300\n", ":2: '300' is for a month"},
        {"gpu,annual cost\nl4,3000\n", "is for a year"},
        {"gpu,price\nl4,$300/mo\n", "is for a month"},
        {"gpu,price,billing\nl4,300,monthly\n", "for an hour or for a month"},
        {"gpu,price/hr\nl4,1/day\n", "not in the units of its column, 'price/hr'"},
        {"gpu,price,unit\nl4,1,fortnight\n", "'fortnight' is not a known unit"},
        {"gpu,price per 100 hours\nl4,50\n", "'price per 100 hours' is not clearly"},
        {"gpu,price (8 GPUs)\nl4,4\n", "'price (8 GPUs)' is not clearly"},
        {"gpu,price per 1M tokens\nl4,1\n", "is not clearly the price"},
        {"gpu,price_min\nl4,1\n", "'price_min' is not clearly"},
        {"gpu,pricepersec\nl4,1\n", "'pricepersec' is not clearly"},
        {"gpu,price\nl4,1.2k\n", "'1.2k' is not clearly a price"},
        {"gpu,price\nl4,$1\nt4,€1\n", ":3: this price is in EUR and line 2's in $"},
        {"gpu,price,currency\nl4,1,USD\nt4,1,CAD\n", "in CAD and line 2's in USD"},
        {"gpu,price (USD)\nl4,¥8\n", "not in the units of its column"},
        {"gpu,price USD,price EUR\nl4,1,1\n", "('price USD', 'price EUR')"},
        {"gpu,on-demand,spot\nl4,1,0.2\n", "('on-demand', 'spot')"},
        {"gpu,Price,SpotPrice\nl4,1,0.2\n", "('Price', 'SpotPrice')"},
        {"gpu,price,spot price per GPU\nl4,1,0.2\n", "2 columns"},
        {"gpu,price\nl4,N/A\n", "no price for any GPU"},
        {"gpu,vram\nl4,24\n", "found no columns of GPUs and prices"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(lists); i++) {
        outcome o = read_list(lists[i][0], "l4");
        if (o.status != TRAINFIT_INVALID || !strstr(o.err.message, lists[i][1]))
            fail_msg("%s\ngives: %s", lists[i][0], o.status ? o.err.message : "prices");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(units_are_turned_into_an_hour),
        cmocka_unit_test(a_machines_price_is_divided_among_its_gpus),
        cmocka_unit_test(size_and_form_pick_the_card),
        cmocka_unit_test(one_price_is_chosen_and_the_rest_are_named),
        cmocka_unit_test(what_could_be_read_in_two_ways_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
